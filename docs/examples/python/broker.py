"""A stomp.py connection whose calls wait for the broker. Use each one from a single thread."""

import os
import queue
import uuid
from urllib.parse import urlsplit

import stomp

URL = urlsplit(os.environ.get("STOMP_URL", "stomp://127.0.0.1:61613"))


class Broker(stomp.ConnectionListener):
    def __init__(self, headers=None):
        self.messages = queue.Queue()
        self.receipts = queue.Queue()
        self.connection = stomp.Connection12(
            [(URL.hostname, URL.port)],
            heartbeats=(10_000, 10_000),
            auto_content_length=False,  # so that other clients get text, not bytes
        )
        self.connection.set_listener("broker", self)
        self.connection.connect(wait=True, headers=headers)

    def send(self, destination, body, headers=None):
        """Returns once the message is on the broker's disk."""
        receipt = str(uuid.uuid4())
        self.connection.send(destination, body, headers=headers, persistent="true", receipt=receipt)
        take(self.receipts)

    def subscribe(self, destination, headers=None):
        """Returns once the subscription exists. Each of its messages needs an ack or a retry."""
        name = str(uuid.uuid4())
        headers = {"activemq.prefetchSize": 10, **(headers or {})}
        self.connection.subscribe(destination, name, "client-individual", headers, receipt=name)
        take(self.receipts)

    def receive(self, timeout=None):
        """Returns the next message, or raises queue.Empty after so many seconds."""
        return take(self.messages, timeout)

    def ack(self, message):
        self.connection.ack(message.headers["ack"])

    def retry(self, message):
        self.connection.nack(message.headers["ack"], requeue="true")

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.connection.disconnect()
        self.receipts.get()  # the receipt of DISCONNECT, or the end of the connection
        return kind is KeyboardInterrupt  # Ctrl-C is the way to stop, and no error.

    # stomp.py calls the rest from its own thread.

    def on_message(self, frame):
        self.messages.put(frame)

    def on_receipt(self, frame):
        self.receipts.put(frame)

    def on_error(self, frame):
        self.fail(frame.headers["message"])

    def on_disconnected(self):
        self.fail("the connection to the broker has ended")

    def fail(self, reason):
        self.receipts.put(ConnectionError(reason))
        self.messages.put(ConnectionError(reason))


def take(frames, timeout=None):
    frame = frames.get(timeout=timeout)
    if isinstance(frame, ConnectionError):
        frames.put(frame)  # every later call fails too
        raise frame
    return frame
