package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

const (
	allVersions = "1.0,1.1,1.2"
	// minHeartbeat keeps a client from making the broker spin.
	minHeartbeat = 100 * time.Millisecond
)

var errNoVersion = errors.New("accept-version names no version that this broker speaks: it has " + allVersions)

func (c *connection) connect(f *frame.Frame) error {
	if c.version != frame.Unagreed {
		return errors.New("this connection has sent CONNECT already")
	}
	version := frame.Highest(f.Get("accept-version"))
	if version == frame.Unagreed {
		return errNoVersion
	}
	expect, send, err := parseHeartbeats(cmp.Or(f.Get("heart-beat"), "0,0"))
	if err != nil {
		return err
	}
	clientID, user, passwords := f.Get("client-id"), f.Get("login"), passwordsFor(f.Get("passcode"), version)
	if version == frame.V10 { // the parser could not know yet that it should trim
		clientID, user = strings.TrimSpace(clientID), strings.TrimSpace(user)
	}
	c.version, c.parser.Version, c.clientID = version, version, strings.Clone(clientID)
	info := link.Connection{ClientID: c.clientID, Sole: clientID != "", Protocol: "stomp/" + version.String()}
	opened := session.Then(func(err *link.Error) {
		if err != nil {
			c.end(errorFrame(err))
		} else {
			c.welcome(send, expect)
		}
	})
	c.Login(user, passwords, session.Then(func(*link.Error) { c.Open(info, opened) }))
	return nil
}

// passwordsFor lists what a passcode may stand for. CONNECT has no escapes, but go-stomp writes them all the same.
func passwordsFor(passcode string, version frame.Version) []string {
	if version == frame.V10 {
		return slices.Compact([]string{passcode, strings.TrimSpace(passcode)})
	}
	if plain, ok := message.AppendUnescaped(nil, passcode); ok {
		return slices.Compact([]string{passcode, string(plain)})
	}
	return []string{passcode}
}

func (c *connection) welcome(send, expect time.Duration) {
	c.relay = c.NewRelay(c, c.resolve)
	c.SetHeartbeats(send, expect)
	c.write(frame.New(frame.Connected,
		"version", c.version.String(),
		"server", "Sluice",
		"session", cmp.Or(c.clientID, c.ID().String()),
		"heart-beat", fmt.Sprintf("%d,%d", send.Milliseconds(), expect.Milliseconds())))
}

// parseHeartbeats reads how often the client will send, and how often it wants to hear from us.
func parseHeartbeats(header string) (sends, wants time.Duration, err error) {
	first, second, _ := strings.Cut(header, ",")
	sends, sendsOK := parseInterval(first)
	wants, wantsOK := parseInterval(second)
	if !sendsOK || !wantsOK {
		return 0, 0, fmt.Errorf("heart-beat %.40q is not two numbers of milliseconds, such as 10000,10000", header)
	}
	return sends, wants, nil
}

func parseInterval(text string) (time.Duration, bool) {
	ms, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
	if ms == 0 {
		return 0, err == nil
	}
	return max(time.Duration(ms)*time.Millisecond, minHeartbeat), err == nil
}
