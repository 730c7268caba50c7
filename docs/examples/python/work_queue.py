from broker import Broker


def work(job, attempt):
    if job == "broken" or (job == "flaky" and attempt == 1):
        raise RuntimeError("it did not work")


with Broker() as broker:
    for job in ["easy", "flaky", "broken"]:
        broker.send("/queue/jobs", job)

    broker.subscribe("/queue/jobs")
    while True:
        message = broker.receive()
        attempt = int(message.headers.get("delivery-count", 0)) + 1
        try:
            work(message.body, attempt)
        except Exception as error:
            print(f"{message.body}, attempt {attempt}: {error}")
            broker.retry(message)
        else:
            print(f"{message.body}, attempt {attempt}: done")
            broker.ack(message)
