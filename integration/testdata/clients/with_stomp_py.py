"""Moves COUNT persistent messages with stomp.py: with_stomp_py.py ADDRESS WINDOW COUNT."""

import sys
import threading

import stomp

PATIENCE = 30
BODY = "x" * 1024
host, port = sys.argv[1].split(":")
window, count = int(sys.argv[2]), int(sys.argv[3])
room, done = threading.Semaphore(window), threading.Event()


class Listener(stomp.ConnectionListener):
    taken = 0

    def on_receipt(self, frame: stomp.utils.Frame) -> None:
        room.release()

    def on_message(self, frame: stomp.utils.Frame) -> None:
        if frame.body == BODY and frame.headers["n"] == str(self.taken):
            self.taken += 1
        consumer.ack(frame.headers["ack"])
        if self.taken == count:
            done.set()


producer, consumer = (stomp.Connection12([(host, int(port))]) for _ in range(2))
for connection in producer, consumer:
    connection.set_listener("", Listener())
    connection.connect(wait=True)
consumer.subscribe("/queue/stomp.py", id="1", ack="client-individual")
for n in range(count):
    assert room.acquire(timeout=PATIENCE), "a receipt did not come"
    producer.send("/queue/stomp.py", BODY, n=n, persistent="true", receipt=str(n))
assert done.wait(PATIENCE), "not every message came, whole and in order"
consumer.disconnect(receipt="bye")
