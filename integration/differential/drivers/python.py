"""Drives stomp.py and Qpid Proton. The protocol is in ../doc.go."""
import base64
import collections
import json
import queue
import socketserver
import sys
import uuid

import cproton
import proton
import stomp
from proton.handlers import MessagingHandler, TransactionHandler
from proton.reactor import Selector
from proton.utils import BlockingConnection


class StompPy(stomp.ConnectionListener):
    def __init__(self):
        self.inbox, self.messages, self.connection = queue.Queue(), [], None

    def on_frame(self, frame):
        self.inbox.put({"command": frame.cmd, "headers": frame.headers, "body": frame.body})

    on_connected = on_message = on_receipt = on_error = on_frame

    def on_disconnected(self):
        self.inbox.put({"command": "ERROR", "headers": {"message": "disconnected"}})

    def do(self, command, destination, headers, body, kind, index, seconds, **_):
        c = self.connection
        if command == "CONNECT":
            host, port = destination.split(":")
            self.version = headers.pop("accept-version", "1.2")
            create = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}[self.version]
            options = {} if self.version == "1.0" else {"vhost": headers["host"]}
            self.connection = create([(host, int(port))], auto_decode=False, auto_content_length=False, **options)
            self.connection.set_listener("", self)
            self.connection.connect(headers=headers)
            return self.inbox.get()
        if command == "RECEIVE":
            try:
                frame = self.inbox.get(timeout=seconds)
            except queue.Empty:
                return None
            if frame["command"] == "MESSAGE":
                self.messages.append(frame["headers"])
            return frame
        if command == "SEND":
            c.send(destination, body, headers={**headers, "content-length": len(body)} if kind == "bytes" else headers)
        elif command == "SUBSCRIBE":
            c.subscribe(destination, headers["id"], headers["ack"], headers)
        elif command in ("ACK", "NACK") and index is not None:
            message = self.messages[index]
            names = {"1.0": ["message-id"], "1.1": ["message-id", "subscription"], "1.2": ["ack"]}[self.version]
            c.send_frame(command, {**{"id" if name == "ack" else name: message[name] for name in names}, **headers})
        elif command == "DISCONNECT":
            c.disconnect(receipt=headers["receipt"])
            while self.inbox.get()["command"] == "MESSAGE":
                pass
            return {"command": "RECEIPT"}
        else:
            c.send_frame(command, headers)


class Proton(MessagingHandler, TransactionHandler):
    FIELDS = {
        "message-id": "id", "correlation-id": "correlation_id", "reply-to": "reply_to", "type": "subject", "to": "address",
        "persistent": "durable", "priority": "priority", "JMSXGroupID": "group_id", "JMSXGroupSeq": "group_sequence",
        "content-type": "content_type", "delivery-count": "delivery_count",
    }  # fmt: skip
    OUTCOMES = {  # the state, delivery-failed, undeliverable-here
        "accepted": (proton.Delivery.ACCEPTED, False, False),
        "rejected": (proton.Delivery.REJECTED, False, False),
        "released": (proton.Delivery.RELEASED, False, False),
        "failed": (proton.Delivery.MODIFIED, True, False),
        "undeliverable": (proton.Delivery.MODIFIED, True, True),
    }

    def __init__(self):
        super().__init__(prefetch=0, auto_accept=False)
        self.inbox, self.deliveries, self.senders, self.receivers, self.connection = collections.deque(), [], {}, {}, None

    def on_message(self, event):
        self.inbox.append((event.message, event.delivery))
        self.connection.container.yield_()

    def on_transaction_declared(self, event):
        self.answered = True

    on_transaction_committed = on_transaction_aborted = on_transaction_declared

    def do(self, command, destination, headers, body, kind, index, seconds, **_):
        c = self.connection
        if command == "CONNECT":
            container = proton.reactor.Container()
            container.container_id = headers.get("client-id", str(uuid.uuid4()))
            login = {"user": headers["login"], "password": headers["passcode"], "allowed_mechs": "PLAIN"}
            self.connection = BlockingConnection(destination, 60, container, sasl_enabled="no-sasl" not in headers, **login)
        elif command == "RECEIVE":
            return self.receive(seconds)
        elif command == "SEND":
            if destination not in self.senders:
                self.senders[destination] = c.create_sender(destination or None, name=str(uuid.uuid4()))
            self.senders[destination].send(self.compose(headers, body, kind))
        elif command == "SUBSCRIBE":
            options = [Selector(headers["selector"])] if "selector" in headers else []
            receiver = c.create_receiver(destination or None, headers.get("credit", 100), not destination, self, headers["id"], options)
            self.receivers[headers["id"]] = receiver, headers["ack"] == "auto"
            return {"destination": receiver.link.remote_source.address}
        elif command == "UNSUBSCRIBE":
            self.receivers[headers["id"]][0].close()
        elif command in ("BEGIN", "COMMIT", "ABORT"):
            self.answered = False
            if command == "BEGIN":
                self.transaction = c.container.declare_transaction(c.conn, self)
            else:
                self.transaction.discharge(command == "ABORT")
            c.wait(lambda: self.answered)
        elif command == "ACK" and "transaction" in headers:  # and leaves it unsettled
            delivery = self.deliveries[index]
            cproton.pn_data_clear(cproton.pn_disposition_data(delivery.local._impl))  # or Proton appends to the earlier state
            self.transaction.update(delivery, proton.Delivery.ACCEPTED)
            self.flush()
        elif command in ("ACK", "NACK"):
            self.settle(self.deliveries[index], "accepted" if command == "ACK" else headers.get("outcome", "rejected"), headers)
        elif command == "DISCONNECT":
            c.close()

    def compose(self, headers, body, kind):
        message = proton.Message(properties={}, annotations={}, inferred=kind == "bytes")
        message.body = body if kind == "bytes" else json.loads(body) if kind == "map" else body.decode()
        for name, value in headers.items():
            if name in self.FIELDS:
                setattr(message, self.FIELDS[name], value)
            elif name == "ttl":
                message.ttl = value / 1000
            elif name.startswith("x-opt-"):
                message.annotations[proton.symbol(name)] = value
            elif name == "AMQ_SCHEDULED_REPEAT":  # which ActiveMQ ignores as a long
                message.properties[name] = proton.int32(value)
            else:
                message.properties[name] = value
        return message

    def receive(self, seconds):
        try:
            self.connection.wait(lambda: self.inbox, timeout=seconds)
        except proton.Timeout:
            return None
        message, delivery = self.inbox.popleft()
        self.deliveries.append(delivery)
        headers = {name: getattr(message, field) for name, field in self.FIELDS.items()}
        headers = {name: value for name, value in headers.items() if value not in (None, "None")}  # Proton's absent symbol
        headers.update(message.properties or {}, subscription=delivery.link.name)
        if self.receivers[delivery.link.name][1]:
            self.settle(delivery, "accepted", {})
        if isinstance(message.body, str):
            kind, body = "text", message.body.encode()
        elif isinstance(message.body, bytes):
            kind, body = "bytes", message.body
        else:
            kind, body = "map", json.dumps(message.body, sort_keys=True).encode()
        return {"command": "MESSAGE", "headers": headers, "kind": kind, "body": body}

    def settle(self, delivery, outcome, headers):
        state, delivery.local.failed, delivery.local.undeliverable = self.OUTCOMES[outcome]
        if "condition" in headers:
            delivery.local.condition = proton.Condition(headers["condition"], headers["description"])
        delivery.update(state)
        link = delivery.link
        delivery.settle()
        self.flush()  # or the new credit would go first
        link.flow(1)
        self.flush()

    def flush(self):
        self.connection.wait(lambda: self.connection.conn.transport.pending() <= 0)


class Client(socketserver.StreamRequestHandler):
    def handle(self):
        client = {"stomp.py": StompPy, "proton": Proton}[sys.argv[2]]()
        for line in self.rfile:
            request = {"index": None, **json.loads(line)}
            request["body"] = base64.b64decode(request["body"] or "")
            try:
                answer = client.do(**request) or {}
            except Exception as error:
                answer = {"command": "ERROR", "headers": {"message": repr(error)}}
            answer["body"] = base64.b64encode(answer.get("body") or b"").decode()
            self.wfile.write(json.dumps(answer, default=repr).encode() + b"\n")


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = request_queue_size = 1000


Server(sys.argv[1], Client).serve_forever()
