"""Moves COUNT persistent messages with Qpid Proton: with_proton.py ADDRESS WINDOW COUNT."""

import sys

from proton import Event, Message
from proton.handlers import MessagingHandler
from proton.reactor import Container

BODY = b"x" * 1024
address, window, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


class Mover(MessagingHandler):
    sent = confirmed = taken = 0

    def on_start(self, event: Event) -> None:
        self.receiver = event.container.create_receiver(f"{address}/proton")
        self.sender = event.container.create_sender(f"{address}/proton")

    def on_sendable(self, event: Event) -> None:
        while self.sender.credit and self.sent < min(count, self.confirmed + window):
            self.sender.send(Message(BODY, id=self.sent, durable=True))
            self.sent += 1

    def on_accepted(self, event: Event) -> None:
        self.confirmed += 1
        self.on_sendable(event)

    def on_message(self, event: Event) -> None:
        assert event.message.id == self.taken and event.message.body == BODY, "a message is not whole and in order"
        self.taken += 1
        if self.taken == count:
            event.container.stop()


mover = Mover(prefetch=1000)
Container(mover).run()
assert mover.taken == count, "not every message came"
