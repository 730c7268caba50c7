from broker import Broker

CLIENT = {"client-id": "billing"}
SUBSCRIPTION = {"activemq.subscriptionName": "invoices"}

# Subscribe once, and go away.
with Broker(CLIENT) as subscriber:
    subscriber.subscribe("/topic/orders", SUBSCRIPTION)

with Broker() as publisher:
    for order in ["order 1", "order 2"]:
        publisher.send("/topic/orders", order)
        print("published", order)

# Come back under the same two names.
with Broker(CLIENT) as subscriber:
    subscriber.subscribe("/topic/orders", SUBSCRIPTION)
    while True:
        message = subscriber.receive()
        print("received", message.body)
        subscriber.ack(message)
