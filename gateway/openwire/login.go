package openwire

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

const (
	maxHandshake = 64 << 10
	cacheSize    = 1024
	// ActiveMQ's clients show these, and some libraries choose their behaviour by them.
	providerName, providerVersion = "ActiveMQ (Sluice)", "6.0.0"
)

// library is what must be known of a client's code.
type library struct {
	java    bool
	jakarta bool // Its exceptions are in jakarta.jms, and not in javax.jms.
}

// libraryOf goes by what Java's client says of itself. Before it did, only Java's spoke the newest version.
func libraryOf(info *frame.WireFormatInfo) library {
	named := info.ProviderName == "ActiveMQ"
	text, _, _ := strings.Cut(info.ProviderVersion, ".")
	major, _ := strconv.Atoi(text) // What is no number counts as old.
	return library{java: named || info.Version >= frame.MaxVersion, jakarta: named && major >= 6}
}

// spell returns an exception, which may be nil, under the name that the library has for its class.
func (l library) spell(e *frame.Exception) *frame.Exception {
	if e == nil || !l.jakarta {
		return e
	}
	return &frame.Exception{Class: strings.Replace(e.Class, "javax.jms.", "jakarta.jms.", 1), Message: e.Message}
}

// negotiate answers the client's first frame. It offers every option, so that the client's own choices hold.
func (c *connection) negotiate(command frame.Command) {
	theirs, ok := command.(*frame.WireFormatInfo)
	if !ok {
		c.abort(link.Errorf(link.Invalid, "a %s came before WireFormatInfo", frame.Name(command)))
		return
	}
	limits := c.Limits()
	ours := &frame.WireFormatInfo{
		Format: frame.Format{Version: frame.MaxVersion, Tight: true, NoSize: true, StackTraces: true, CacheSize: cacheSize,
			MaxFrameSize: limits.MaxMessageSize + session.MaxInput},
		MaxInactivity: limits.IdleTimeout, ProviderName: providerName, ProviderVersion: providerVersion,
	}
	format, inactivity := frame.Negotiate(ours, theirs)
	ours.InitialDelay = inactivity / 2 // a client sends no heart-beat before this has passed
	c.write(ours)
	c.encoder.Format, c.decoder.Format = format, format
	c.decoder.Inline, c.decoder.Limit = inlineContent, session.MaxInput
	c.stage, c.library = negotiated, libraryOf(theirs)
	c.SetHeartbeats(inactivity/2, inactivity)
	if inactivity > 0 && !c.NeedsLogin() { // A client logs in only when its application first uses the connection.
		c.WaiveLoginTimeout()
	}
	c.introduceBroker()
}

// introduceBroker gives the id by which transaction managers tell brokers apart. An edge that has only just started does
// not know it yet, so it gives a stand-in, for which a client may be waiting, and the true one at the login.
func (c *connection) introduceBroker() {
	if c.introduced {
		return
	}
	broker := c.Broker()
	c.introduced = broker.ID != ""
	c.write(&frame.BrokerInfo{ID: cmp.Or(broker.ID, c.ID().String()), Name: broker.Name})
}

func (c *connection) logIn(info *frame.ConnectionInfo) {
	if c.stage == loggedIn { // A client that has reconnected may say this twice.
		c.logInAgain(info)
		return
	}
	c.client = frame.ConnectionInfo{ID: strings.Clone(info.ID), ClientID: strings.Clone(info.ClientID), User: strings.Clone(info.User),
		FaultTolerant: info.FaultTolerant, Reconnect: info.Reconnect}
	c.deliveries.start(c.Now(), c.ID())
	description := link.Connection{ClientID: c.client.ClientID, Sole: info.ClientID != "", Session: c.client.ID,
		Protocol: "openwire/" + strconv.Itoa(int(c.encoder.Version))}
	answer := c.outcome(info)
	opened := session.Then(func(err *link.Error) {
		if err == nil {
			c.introduceBroker()
		}
		c.Replied(answer.Number, "", err)
		switch {
		case err == nil:
			c.stage = loggedIn
		case err.Code != link.ClientIDInUse || c.client.Reconnect: // Otherwise, the application may try another id.
			c.Fail(err.Text, session.Reply{})
		}
	})
	c.Login(info.User, []string{info.Password}, session.Then(func(*link.Error) { c.Open(description, opened) }))
}

// logInAgain accepts only the names that the connection has.
func (c *connection) logInAgain(info *frame.ConnectionInfo) {
	if info.ID != c.client.ID || info.ClientID != c.client.ClientID || info.User != c.client.User {
		c.refuse(info, exceptionf(illegalState, "this socket has logged in already, with client id %q: open another connection for another "+
			"client id or user", c.client.ClientID))
		return
	}
	c.Barrier(c.confirmation(info))
}

// logOut gives up all that the client has. The socket stays open, for a pool may log in on it again under other names.
func (c *connection) logOut(info *frame.RemoveInfo) {
	for id, t := range c.transactions {
		if t.Tx != nil {
			t.Abort(session.Reply{})
		}
		delete(c.transactions, id)
	}
	c.closeAll(info, func(link.OwnID) bool { return true })
	for destination := range c.temporaries {
		c.deleteTemporary(destination, session.Reply{})
	}
	c.stray.close()
	c.stray = nil
	c.Vacate()
	c.stage = negotiated
}
