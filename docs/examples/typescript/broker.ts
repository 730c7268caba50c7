// What the programs share: promises around @stomp/stompjs, which itself waits for no receipt.
import { randomUUID } from "node:crypto";
import { Client, type IMessage, type StompHeaders } from "@stomp/stompjs";
import WebSocket from "ws";

const url = process.env.WS_URL ?? "ws://127.0.0.1:8161/ws";

/** An error from the broker, or a lost connection, ends the process. */
export function connect(connectHeaders: StompHeaders = {}): Promise<Client> {
  return new Promise((resolve) => {
    const client = new Client({
      webSocketFactory: () => new WebSocket(url, "v12.stomp"),
      connectHeaders,
      onConnect: () => resolve(client),
      onStompError: (frame) => console.error(frame.headers.message), // the broker then closes the connection
      onWebSocketClose: () => {
        if (client.active) throw new Error(`no connection to ${url}`);
      },
    });
    client.activate();
  });
}

/** Resolves once the message is on the broker's disk. */
export function send(client: Client, destination: string, body: string, headers: StompHeaders = {}) {
  return confirmed(client, (receipt) =>
    client.publish({
      destination,
      body,
      headers: { ...headers, persistent: "true", receipt },
      skipContentLengthHeader: true, // so that other clients get text, not bytes
    }),
  );
}

/** Resolves once the subscription exists. The handler must ack or nack each message. */
export function subscribe(client: Client, destination: string, handle: (message: IMessage) => void, headers: StompHeaders = {}) {
  return confirmed(client, (receipt) =>
    client.subscribe(destination, handle, { ack: "client-individual", "activemq.prefetchSize": "10", ...headers, receipt }),
  );
}

function confirmed(client: Client, write: (receipt: string) => void): Promise<void> {
  return new Promise((resolve) => {
    const receipt = randomUUID();
    client.watchForReceipt(receipt, () => resolve());
    write(receipt);
  });
}
