// Package jms runs Java programs that are written for ActiveMQ against Sluice, while its processes are killed. It also has the
// benchmark that drives both brokers with ActiveMQ's own client.
//
// The programs that run under faults pass numbered messages along a chain of queues, and print what happens:
//
//	sent N       the broker has confirmed message N
//	received N   message N has reached the end of the chain
//	left N       so many messages were still in the queues at the end
//
// They send until a file named stop appears in their working directory, and end once every message has arrived.
package jms
