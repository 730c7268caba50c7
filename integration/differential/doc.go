// Package differential holds the differential suite. It runs each scenario with real client libraries against a peer,
// ActiveMQ or RabbitMQ, and against Sluice, and compares what the application saw. The peer is the oracle, so no scenario
// says what it expects. differences.txt lists the differences that are deliberate, and any other fails.
//
// Most scenarios are written once, in Go, and reach a library through its driver. A driver listens on the Unix socket that
// it is given, and is one client of the broker for each connection to it. It reads requests and writes one answer to each,
// as lines of JSON. Both are frames, which use STOMP's words whatever the protocol:
//
//	CONNECT      destination is host:port, websocket is a URL if the broker has one, and a JMS client gets the header url
//	SEND         kind is text, bytes or map, and body is in Base64. A map is JSON.
//	SUBSCRIBE    a driver for AMQP or JMS makes a temporary queue if there is no destination, and answers with its address
//	RECEIVE      the next MESSAGE, RECEIPT or ERROR, or a frame with no command if none comes in so many seconds
//	ACK, NACK    index counts the MESSAGEs that RECEIVE has answered with, from 0
//	UNSUBSCRIBE, BEGIN, COMMIT, ABORT, DISCONNECT
//
// A request that fails is answered with an ERROR. Scenarios that need more of JMS or Spring are written in Java.
package differential
