package openwire

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// The classes of exception.
const (
	generalException   = "javax.jms.JMSException"
	illegalState       = "javax.jms.IllegalStateException"
	invalidClientID    = "javax.jms.InvalidClientIDException"
	invalidDestination = "javax.jms.InvalidDestinationException"
	invalidSelector    = "javax.jms.InvalidSelectorException"
	messageFormat      = "javax.jms.MessageFormatException"
	resourceAllocation = "javax.jms.ResourceAllocationException"
	rolledBack         = "javax.jms.TransactionRolledBackException"
	noSuchDestination  = "org.apache.activemq.DestinationDoesNotExistException"
	securityException  = "java.lang.SecurityException"
)

var classes = map[link.Code]string{
	link.NotFound: invalidDestination, link.Forbidden: securityException, link.ClientIDInUse: invalidClientID,
	link.OverLimit: resourceAllocation, link.Blocked: resourceAllocation, link.RolledBack: rolledBack,
}

var temporaryAddress = regexp.MustCompile(`temp-(queue|topic)://[^"\s]+`)

func exceptionf(class, format string, args ...any) *frame.Exception {
	return &frame.Exception{Class: class, Message: fmt.Sprintf(format, args...)}
}

// exceptionFor translates the engine's refusal, if there is one.
func exceptionFor(err *link.Error) *frame.Exception {
	if err == nil {
		return nil
	}
	if address := temporaryAddress.FindString(err.Text); err.Code == link.NotFound && address != "" {
		return &frame.Exception{Class: noSuchDestination, Message: address} // The class makes a sentence of it.
	}
	return &frame.Exception{Class: cmp.Or(classes[err.Code], generalException), Message: err.Text}
}

// A reply's Number has the command's id in its lower half, and this bit if the client waits for a Response.
const awaited = 1 << 32

func replyNumber(command frame.Command) uint64 {
	head := command.Head()
	number := uint64(uint32(head.CommandID))
	if head.ResponseRequired {
		number |= awaited
	}
	return number
}

// confirmation is the reply that a command asks for, if it does.
func (c *connection) confirmation(command frame.Command) session.Reply {
	if command.Head().ResponseRequired {
		return c.outcome(command)
	}
	return session.Reply{}
}

// outcome is confirmation for a call whose refusal has no other way to be heard.
func (c *connection) outcome(command frame.Command) session.Reply {
	return session.Reply{To: c, Number: replyNumber(command)}
}

// Replied implements session.Replier.
func (c *connection) Replied(number uint64, _ string, err *link.Error) {
	if !c.reconnectsOver(err) {
		c.respond(number, exceptionFor(err))
	}
}

// Refused implements session.Sender.
func (c *connection) Refused(err *link.Error) { c.Replied(0, "", err) }

// Unblocked implements session.Sender. A producer's window opens as its sends are answered.
func (c *connection) Unblocked() {}

// retriesElsewhere reports whether a refusal is for want of a broker, and the client would look for one by itself if
// its socket closed. An exception would reach the application instead.
func (c *connection) retriesElsewhere(err *link.Error) bool {
	return err != nil && err.Code == link.Unavailable && c.client.FaultTolerant
}

// reconnectsOver closes the socket in place of a refusal that the client is better off without, and reports whether it did.
func (c *connection) reconnectsOver(err *link.Error) bool {
	retries := c.retriesElsewhere(err)
	if retries {
		c.Fail(err.Text, session.Reply{})
	}
	return retries
}

// respond tells the client how a command went. If it does not wait for that, it hears only of a refusal.
func (c *connection) respond(number uint64, refusal *frame.Exception) {
	switch {
	case number&awaited != 0:
		c.answer(number, frame.Response{Err: c.library.spell(refusal)})
	case refusal != nil:
		c.report(refusal)
	}
}

func (c *connection) answer(number uint64, response frame.Response) {
	c.response = response
	c.response.Correlation = int32(number)
	c.write(&c.response)
}

// report gives an exception to the connection's listener.
func (c *connection) report(exception *frame.Exception) {
	c.write(&frame.ConnectionError{Err: c.library.spell(exception), Connection: c.client.ID})
}

// answerAtOnce answers a command that needs nothing of the leader.
func (c *connection) answerAtOnce(command frame.Command) { c.respond(replyNumber(command), nil) }

// refuse answers a command that the leader never sees, in its turn.
func (c *connection) refuse(command frame.Command, refusal *frame.Exception) {
	number := replyNumber(command)
	c.Barrier(session.Then(func(*link.Error) { c.respond(number, refusal) }))
}
