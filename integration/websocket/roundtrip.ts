// rhea and @stomp/stompjs exchange messages over WebSocket. Usage: node roundtrip.js ws://host:port/ws
import assert from "node:assert/strict";
import { on, once } from "node:events";
import { Client, type IMessage, type StompHeaders } from "@stomp/stompjs";
import rhea, { type Connection, type EventContext } from "rhea";
import WebSocket from "ws";

const url = process.argv[2];
const text = "grüße 🚀";
const bytes = Buffer.from(Array.from({ length: 1_500_000 }, (_, i) => i % 251)); // several chunks, and not UTF-8

function connectStomp(): Promise<Client> {
  return new Promise((resolve, reject) => {
    const client = new Client({
      webSocketFactory: () => new WebSocket(url, ["v10.stomp", "v11.stomp", "v12.stomp"]),
      splitLargeFrames: true,
      reconnectDelay: 0,
      onConnect: () => resolve(client),
      onWebSocketError: reject,
      onStompError: (frame) => assert.fail(frame.headers.message),
    });
    client.activate();
  });
}

async function connectAmqp(): Promise<Connection> {
  const details = rhea.websocket_connect(WebSocket)(url, ["binary", "AMQPWSB10", "amqp"], {});
  const unused = { host: "", port: 0 }; // rhea's typings ask for these even with a WebSocket
  const connection = rhea.connect({ ...unused, connection_details: () => ({ ...unused, ...details() }), reconnect: false });
  await once(connection, "connection_open");
  return connection;
}

function nextStomp(client: Client, destination: string, headers: StompHeaders = {}): Promise<IMessage> {
  return new Promise((resolve) => client.subscribe(destination, resolve, headers));
}

async function stompToItself(stomp: Client) {
  const body = "grüße".repeat(10_000); // no emoji: stompjs would split a long frame between its two halves
  stomp.publish({ destination: "/queue/own", body, headers: { when: "12:30" }, skipContentLengthHeader: true });
  const message = await nextStomp(stomp, "/queue/own", { ack: "client" });
  assert.equal(message.body, body);
  assert.equal(message.headers.when, "12:30");
  await new Promise((resolve) => {
    stomp.watchForReceipt("acked", resolve);
    message.ack({ receipt: "acked" });
  });
}

async function stompAsksAmqp(stomp: Client, amqp: Connection) {
  const requests = on(amqp.open_receiver("requests"), "message");
  const answer = nextStomp(stomp, "/temp-queue/answers");
  stomp.publish({ destination: "/queue/requests", binaryBody: bytes, headers: { "reply-to": "/temp-queue/answers", "correlation-id": "7" } });

  const [{ message: request }] = (await requests.next()).value as [EventContext];
  assert.ok(bytes.equals(request?.body.content));
  const sender = amqp.open_sender(request?.reply_to);
  await once(sender, "sendable");
  sender.send({ body: rhea.message.data_section(bytes), correlation_id: request?.correlation_id, application_properties: { text } });

  const { binaryBody, headers } = await answer;
  assert.ok(bytes.equals(binaryBody));
  assert.deepEqual([headers["correlation-id"], headers.text], ["7", text]);
}

async function amqpToItself(amqp: Connection) {
  const sender = amqp.open_sender("maps");
  await once(sender, "sendable");
  sender.send({ body: { text, n: 3 } });
  await once(sender, "accepted");
  const [{ message }] = (await once(amqp.open_receiver("maps"), "message")) as [EventContext];
  assert.deepEqual(message?.body, { text, n: 3 });
}

async function main() {
  const [stomp, amqp] = await Promise.all([connectStomp(), connectAmqp()]);
  assert.equal(stomp.connectedVersion, "1.2");
  await stompToItself(stomp);
  await stompAsksAmqp(stomp, amqp);
  await amqpToItself(amqp);
  amqp.close();
  await Promise.all([once(amqp, "connection_close"), stomp.deactivate()]);
  console.log("done");
}

void main();
