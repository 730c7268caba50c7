package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/dialect"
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
	// ActiveMQ trims the values of CONNECT in every version, so clients write "login: guest".
	clientID, user, passwords := strings.TrimSpace(f.Get("client-id")), strings.TrimSpace(f.Get("login")), passwordsFor(f.Get("passcode"))
	request := strings.Clone(cmp.Or(f.Get("request-id"), f.Get("receipt")))
	c.version, c.parser.Version, c.clientID = version, version, strings.Clone(clientID)
	c.impliesReplies = c.names.Dialect == dialect.RabbitMQ || f.Get("host") == "/"
	info := link.Connection{ClientID: c.clientID, Sole: clientID != "", Protocol: "stomp/" + version.String()}
	opened := session.Then(func(err *link.Error) {
		if err != nil {
			c.end(errorFrame(err))
		} else {
			c.welcome(send, expect, request)
		}
	})
	c.Login(user, passwords, session.Then(func(*link.Error) { c.Open(info, opened) }))
	return nil
}

// passwordsFor lists what a passcode may stand for. CONNECT has no escapes, but go-stomp writes them all the same.
func passwordsFor(passcode string) []string {
	spellings := []string{passcode, strings.TrimSpace(passcode)}
	if plain, ok := message.AppendUnescaped(nil, spellings[1]); ok {
		spellings = append(spellings, string(plain))
	}
	return slices.Compact(spellings)
}

func (c *connection) welcome(send, expect time.Duration, request string) {
	c.relay = c.NewRelay(c, func(name string) ([]message.Address, error) { return c.names.Targets(name, message.Queue) })
	c.SetHeartbeats(send, expect)
	headers := []string{
		"version", c.version.String(),
		"server", c.names.Server(),
		"session", cmp.Or(c.clientID, c.ID().String()),
		"heart-beat", fmt.Sprintf("%d,%d", send.Milliseconds(), expect.Milliseconds()),
	}
	if request != "" {
		headers = append(headers, "response-id", request, "receipt-id", request)
	}
	c.write(frame.New(frame.Connected, headers...))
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
	ms, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if ms == 0 {
		return 0, err == nil
	}
	return max(time.Duration(min(ms, math.MaxInt32))*time.Millisecond, minHeartbeat), err == nil
}
