import type { IMessage } from "@stomp/stompjs";
import { connect, send, subscribe } from "./broker";

async function attach(handle: (message: IMessage) => void) {
  const client = await connect({ "client-id": "billing" });
  await subscribe(client, "/topic/orders", handle, { "activemq.subscriptionName": "invoices" });
  return client;
}

async function main() {
  // Subscribe once, and go away. What is not acknowledged stays in the subscription.
  const subscriber = await attach(() => {});
  await subscriber.deactivate();

  const publisher = await connect();
  for (const order of ["order 1", "order 2"]) {
    await send(publisher, "/topic/orders", order);
    console.log("published", order);
  }
  await publisher.deactivate();

  // Come back under the same two names.
  await attach((message) => {
    console.log("received", message.body);
    message.ack();
  });
}

main();
