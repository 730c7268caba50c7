import threading
import time
import uuid

from broker import Broker

TIMEOUT = 30  # seconds


def serve():
    with Broker() as server:
        server.subscribe("/queue/shout")
        while True:
            request = server.receive()
            if reply_to := request.headers.get("reply-to"):
                headers = {"correlation-id": request.headers.get("correlation-id", "")}
                server.send(reply_to, request.body.upper(), headers)
            server.ack(request)


def ask(client, text):
    request_id = str(uuid.uuid4())
    deadline = time.time() + TIMEOUT
    client.send("/queue/shout", text, {
        "reply-to": "/temp-queue/replies",
        "correlation-id": request_id,
        "expires": int(deadline * 1000),
    })
    while True:
        reply = client.receive(timeout=max(0, deadline - time.time()))
        client.ack(reply)
        if reply.headers.get("correlation-id") == request_id:
            return reply.body


def ask_twice():
    with Broker() as client:
        client.subscribe("/temp-queue/replies")
        for text in ["hello", "goodbye"]:
            print(text, "->", ask(client, text))


threading.Thread(target=ask_twice, daemon=True).start()
serve()
