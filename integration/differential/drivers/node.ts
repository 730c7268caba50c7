// Drives @stomp/stompjs, stompit and rhea. The protocol is in ../doc.go.
import { randomUUID } from "node:crypto";
import { type EventEmitter, once } from "node:events";
import net from "node:net";
import { createInterface } from "node:readline";
import { Client, type IFrame, type IMessage, type IStompSocket } from "@stomp/stompjs";
import rhea, { type Connection, type Delivery, type EventContext, type Message, type Receiver, type Sender } from "rhea";
import stompit from "stompit";
import WebSocket from "ws";

type Headers = Record<string, any>;
type Request = { command: string; destination: string; websocket: string; headers: Headers; kind: string; body: Buffer; index: number; seconds: number };
type Answer = { command?: string; destination?: string; headers?: Headers; kind?: string; body?: Buffer };

const failure = (error: unknown): Answer => ({ command: "ERROR", headers: { message: String(error) } });

function endpoint(address: string) {
  const [host, port] = address.split(":");
  return { host, port: Number(port) };
}

abstract class Driver {
  private inbox: Answer[] = [];
  private wake = () => {};

  abstract call(request: Request): Promise<Answer | void>;

  protected put(frame: Answer) {
    this.inbox.push(frame);
    this.wake();
  }

  async receive(seconds: number) {
    if (this.inbox.length === 0) {
      await new Promise<void>((resolve) => {
        this.wake = resolve;
        setTimeout(resolve, seconds * 1000);
      });
    }
    return this.inbox.shift();
  }
}

// tcpSocket stands in for a WebSocket, for a broker that has none.
function tcpSocket(address: string): IStompSocket {
  const tcp = net.connect(endpoint(address));
  const socket: IStompSocket = {
    url: address,
    readyState: WebSocket.OPEN,
    onopen: null,
    onmessage: null,
    onerror: null,
    onclose: null,
    send: (data) => tcp.write(typeof data === "string" ? data : new Uint8Array(data as ArrayBuffer)),
    close: () => tcp.end(),
  };
  tcp.on("connect", () => socket.onopen?.({}));
  tcp.on("data", (data) => socket.onmessage?.({ data: new Uint8Array(data).buffer }));
  tcp.on("error", (error) => socket.onerror?.(error));
  tcp.on("close", () => socket.onclose?.({}));
  return socket;
}

class StompJS extends Driver {
  private client!: Client;
  private messages: IMessage[] = [];

  private onFrame = ({ command, headers, binaryBody }: IFrame) => this.put({ command, headers, body: Buffer.from(binaryBody) });

  async call({ command, destination, websocket, headers, kind, body, index }: Request) {
    switch (command) {
      case "CONNECT":
        this.client = new Client({
          webSocketFactory: () => (websocket ? new WebSocket(websocket, ["v10.stomp", "v11.stomp", "v12.stomp"]) : tcpSocket(destination)),
          connectHeaders: headers,
          reconnectDelay: 0,
          onConnect: this.onFrame,
          onStompError: this.onFrame,
          onUnhandledMessage: (message) => this.onMessage(message), // as RabbitMQ's replies are
          onUnhandledReceipt: this.onFrame,
          onWebSocketClose: () => this.put(failure("disconnected")),
        });
        this.client.activate();
        return this.receive(60);
      case "SEND":
        return this.client.publish({ destination, headers, ...(kind === "bytes" ? { binaryBody: body } : { body: body.toString() }) });
      case "SUBSCRIBE":
        this.client.subscribe(destination, (message) => this.onMessage(message), headers);
        return;
      case "UNSUBSCRIBE":
        return this.client.unsubscribe(headers.id, headers);
      case "ACK":
        return this.messages[index].ack(headers);
      case "NACK":
        return this.messages[index].nack(headers);
      case "DISCONNECT":
        return this.client.deactivate().then(() => ({ command: "RECEIPT" }));
      default: // its transactions take no headers, so there is no receipt
        this.client[command.toLowerCase() as "begin" | "commit" | "abort"](headers.transaction);
        return { command: "RECEIPT" };
    }
  }

  private onMessage(message: IMessage) {
    this.messages.push(message);
    this.onFrame(message);
  }
}

class Stompit extends Driver {
  private client!: stompit.Client;
  private messages: stompit.Client.Message[] = [];

  async call({ command, destination, headers, kind, body, index }: Request) {
    const { receipt, ...rest } = headers;
    const onReceipt = () => this.put({ command: "RECEIPT", headers: { "receipt-id": receipt } });
    const options = { onReceipt } as stompit.Client.SendOptions;
    switch (command) {
      case "CONNECT":
        this.client = stompit.connect({ ...endpoint(destination), connectHeaders: headers }, (error) => this.put(error ? failure(error) : {}));
        this.client.on("error", (error) => this.put(failure(error)));
        return this.receive(60);
      case "SEND":
        this.client.send({ ...rest, destination, ...(kind === "bytes" && { "content-length": body.length }) }, options).end(body);
        return;
      case "SUBSCRIBE": // subscribe would not ask for a receipt
        this.client.setImplicitSubscription(headers.id, headers.ack, (error, message) => void (error || this.onMessage(message)));
        this.client.sendFrame(command, { ...rest, destination }, options).end();
        return;
      case "ACK":
        return this.client.ack(this.messages[index], rest, options);
      case "NACK":
        return this.client.nack(this.messages[index], rest, options);
      case "DISCONNECT":
        return this.client.disconnect(onReceipt);
      default:
        this.client.sendFrame(command, rest, options).end();
    }
  }

  private onMessage(message: stompit.Client.Message) {
    const { headers } = message as unknown as { headers: Headers };
    this.messages.push(message);
    const chunks: Buffer[] = [];
    message.on("data", (chunk: Buffer) => chunks.push(chunk));
    message.on("end", () => this.put({ command: "MESSAGE", headers, body: Buffer.concat(chunks) }));
  }
}

const fields: Record<string, string> = {
  "message-id": "message_id",
  "correlation-id": "correlation_id",
  "reply-to": "reply_to",
  "content-type": "content_type",
  "delivery-count": "delivery_count",
  type: "subject",
  persistent: "durable",
  priority: "priority",
  ttl: "ttl",
  JMSXGroupID: "group_id",
  JMSXGroupSeq: "group_sequence",
};

// first waits for an event, and fails if one of the others comes before it.
async function first(emitter: EventEmitter, wanted: string, ...others: string[]) {
  const done = new AbortController();
  const event = await Promise.race([wanted, ...others].map((name) => once(emitter, name, done).then(() => name)));
  done.abort();
  if (event !== wanted) throw new Error(event);
}

class Rhea extends Driver {
  private connection!: Connection;
  private receivers = new Map<string, Receiver>();
  private senders = new Map<string, Sender>();
  private deliveries: Delivery[] = [];

  async call({ command, destination, headers, kind, body, index }: Request) {
    switch (command) {
      case "CONNECT": {
        const container = rhea.create_container({ id: headers["client-id"] ?? randomUUID() });
        container.on("error", (error) => this.put(failure(error)));
        container.on("disconnected", () => this.put(failure("disconnected")));
        this.connection = container.connect({ ...endpoint(destination), username: headers.login, password: headers.passcode, reconnect: false });
        return first(this.connection, "connection_open", "connection_error");
      }
      case "SEND":
        return this.send(destination, headers, kind === "bytes" ? rhea.message.data_section(body) : kind === "map" ? JSON.parse(`${body}`) : `${body}`);
      case "SUBSCRIBE": {
        const filter = headers.selector && rhea.filter.selector(headers.selector);
        const source = { address: destination || (undefined as never), dynamic: !destination, filter };
        const receiver = this.connection.open_receiver({ name: headers.id, source, autoaccept: headers.ack === "auto" });
        this.receivers.set(headers.id, receiver.on("message", (context) => this.onMessage(context)));
        await first(receiver, "receiver_open", "receiver_error");
        return { destination: receiver.source.address };
      }
      case "UNSUBSCRIBE":
        this.receivers.get(headers.id)?.close();
        return first(this.receivers.get(headers.id)!, "receiver_close");
      case "ACK":
        return this.deliveries[index].accept();
      case "NACK":
        return this.deliveries[index].reject();
      case "DISCONNECT":
        this.connection.close();
        return first(this.connection, "connection_close");
    }
  }

  private async send(address: string, headers: Headers, body: unknown) {
    const message: Message & Headers = { body, application_properties: {} };
    for (const [name, value] of Object.entries(headers)) {
      if (name in fields) message[fields[name]] = value;
      else message.application_properties![name] = value;
    }
    const sender = this.senders.get(address) ?? this.connection.open_sender(address);
    this.senders.set(address, sender);
    if (!sender.sendable()) await first(sender, "sendable", "sender_error");
    sender.send(message);
    await first(sender, "accepted", "rejected", "released", "sender_error");
  }

  private onMessage({ message, delivery, receiver }: EventContext) {
    const headers: Headers = { ...message?.application_properties, subscription: receiver?.name };
    for (const [name, field] of Object.entries(fields)) headers[name] ??= (message as Headers)[field];
    this.deliveries.push(delivery!);
    const body = message?.body?.content ?? message?.body;
    const kind = typeof body === "string" ? "text" : Buffer.isBuffer(body) ? "bytes" : "map";
    this.put({ command: "MESSAGE", headers, kind, body: Buffer.from(kind === "map" ? JSON.stringify(body ?? null) : body) });
  }
}

const [path, library] = process.argv.slice(2);
net
  .createServer(async (socket) => {
    const driver = new { stompjs: StompJS, stompit: Stompit, rhea: Rhea }[library]!();
    for await (const line of createInterface(socket.on("error", () => socket.destroy()))) {
      const request = JSON.parse(line);
      request.body = Buffer.from(request.body ?? "", "base64");
      const answer = await (request.command === "RECEIVE" ? driver.receive(request.seconds) : driver.call(request)).catch(failure);
      socket.write(`${JSON.stringify({ ...answer, body: (answer as Answer)?.body?.toString("base64") })}\n`);
    }
  })
  .listen(path);
