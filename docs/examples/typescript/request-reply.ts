import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import type { Client } from "@stomp/stompjs";
import { connect, send, subscribe } from "./broker";

const timeout = 30_000; // milliseconds
const replies = new EventEmitter(); // each event is named by its correlation id

function serve(server: Client) {
  return subscribe(server, "/queue/shout", async (request) => {
    const { "reply-to": replyTo, "correlation-id": id = "" } = request.headers;
    if (replyTo) {
      await send(server, replyTo, request.body.toUpperCase(), { "correlation-id": id });
    }
    request.ack();
  });
}

async function ask(client: Client, text: string): Promise<string> {
  const id = randomUUID();
  const [[reply]] = await Promise.all([
    once(replies, id, { signal: AbortSignal.timeout(timeout) }),
    send(client, "/queue/shout", text, {
      "reply-to": "/temp-queue/replies",
      "correlation-id": id,
      expires: String(Date.now() + timeout),
    }),
  ]);
  return reply;
}

async function main() {
  await serve(await connect());

  const client = await connect();
  await subscribe(client, "/temp-queue/replies", (reply) => {
    replies.emit(reply.headers["correlation-id"], reply.body);
    reply.ack();
  });
  for (const text of ["hello", "goodbye"]) {
    console.log(text, "->", await ask(client, text));
  }
  await client.deactivate();
}

main();
