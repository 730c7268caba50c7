import { connect, send, subscribe } from "./broker";

async function work(job: string, attempt: number) {
  if (job === "broken" || (job === "flaky" && attempt === 1)) {
    throw new Error("it did not work");
  }
}

async function main() {
  const client = await connect();
  for (const job of ["easy", "flaky", "broken"]) {
    await send(client, "/queue/jobs", job);
  }

  await subscribe(client, "/queue/jobs", async (message) => {
    const attempt = Number(message.headers["delivery-count"] ?? 0) + 1;
    try {
      await work(message.body, attempt);
      console.log(`${message.body}, attempt ${attempt}: done`);
      message.ack();
    } catch (error) {
      console.log(`${message.body}, attempt ${attempt}: ${(error as Error).message}`);
      message.nack({ requeue: "true" });
    }
  });
}

main();
