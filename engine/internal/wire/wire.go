// Package wire is the cluster port: how a stream between two processes of a cluster begins.
//
// Each side sends a short preamble, which says what version it speaks and whether it has a secret. With a
// secret, mutual TLS follows. Then the caller says who it is and what the stream is for, and the node accepts
// it or says why not. Without a secret, nothing is dialled or served beyond this machine.
package wire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/transport"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/internal/audit"
	"github.com/sluicemq/sluice/internal/nonblock"
)

const (
	magic = "SLUICE"
	// version covers all that the port carries: reports, requests, replication and the link.
	version    = 2
	maxMessage = 16 << 20
	// patience bounds a dial with its handshake.
	patience = 3 * time.Second
)

var (
	// ErrOtherCluster is why two processes that belong to different clusters refuse each other.
	ErrOtherCluster = errors.New("it belongs to another cluster")

	// ErrRestored is the ErrOtherCluster of a process whose own cluster has been replaced.
	ErrRestored = fmt.Errorf("%w, which was restored from this process's and replaces it", ErrOtherCluster)

	errNoSecret = errors.New("traffic that leaves this machine must be encrypted: give every node and gateway the same --cluster-secret")
	errStranger = errors.New("it does not speak Sluice's cluster protocol: check that the address is a node's --cluster")
)

// Purpose is what a stream is for.
type Purpose string

// Greeting opens a stream.
type Greeting struct {
	Purpose Purpose
	Cluster string // It is empty until the caller knows its own cluster.
	// Node and Address are those of a caller that is a node.
	Node, Address string
	// Audit is the record of the request that the stream serves, if any. It is passed from context to context.
	Audit *audit.Record `json:",omitempty"`
}

type answer struct {
	Cluster, Refusal string
	Restored         bool // The node's cluster was restored from the caller's.
}

// Dial opens a stream to a node. The secret may be nil.
func Dial(ctx context.Context, secret *Secret, address string, greeting Greeting) (net.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it has not answered for %v", patience))
	defer cancel()
	greeting.Audit = audit.From(ctx)
	dialer := net.Dialer{Control: func(_, resolved string, _ syscall.RawConn) error { return secret.Allows(resolved) }}
	socket, err := budget.WithDescriptor(func() (net.Conn, error) { return dialer.DialContext(ctx, "tcp", address) })
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return nil, failure.Err // Callers name the address.
	} else if err != nil {
		return nil, err
	}
	return handshake(ctx, socket, func() (net.Conn, error) { return call(nonblock.Conn(socket), secret, greeting) })
}

// handshake runs shake for as long as ctx lasts, and closes the socket unless it succeeds.
func handshake(ctx context.Context, socket net.Conn, shake func() (net.Conn, error)) (net.Conn, error) {
	inTime := context.AfterFunc(ctx, func() { _ = socket.Close() })
	conn, err := shake()
	if !inTime() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

func call(socket net.Conn, secret *Secret, greeting Greeting) (net.Conn, error) {
	if err := exchangePreambles(socket, secret); err != nil {
		return nil, err
	}
	conn, err := secret.protect(socket, true)
	if err != nil {
		return nil, err
	}
	var a answer
	if err := Ask(conn, greeting, &a); err != nil {
		return nil, err
	}
	if a.Restored {
		return nil, ErrRestored
	} else if err := SameCluster(greeting.Cluster, a.Cluster); err != nil {
		return nil, err
	} else if a.Refusal != "" {
		return nil, errors.New(a.Refusal)
	}
	return conn, nil
}

func exchangePreambles(socket net.Conn, secret *Secret) error {
	ours := append([]byte(magic), version, 0)
	if secret != nil {
		ours[len(magic)+1] = 1
	}
	if _, err := socket.Write(ours); err != nil {
		return err
	}
	theirs := make([]byte, len(ours))
	if _, err := io.ReadFull(socket, theirs); err != nil {
		return err
	}
	switch theirVersion, hasSecret := theirs[len(magic)], theirs[len(magic)+1] == 1; {
	case string(theirs[:len(magic)]) != magic:
		return errStranger
	case theirVersion != version:
		return fmt.Errorf("it speaks version %d of the cluster protocol, and this process version %d: run the same release on both", theirVersion, version)
	case hasSecret && secret == nil:
		return errors.New("it has a --cluster-secret and this process has none: give both the same")
	case !hasSecret && secret != nil:
		return errors.New("it has no --cluster-secret and this process has one: give both the same")
	}
	return nil
}

// SameCluster fails if both clusters are known and they differ.
func SameCluster(ours, theirs string) error {
	if ours != "" && theirs != "" && ours != theirs {
		return fmt.Errorf("%w (%.20s, and this process to %s)", ErrOtherCluster, theirs, ours)
	}
	return nil
}

// Allows fails for an IP address and port beyond this machine, unless there is a secret.
func (s *Secret) Allows(address string) error {
	if parsed, err := netip.ParseAddrPort(address); s == nil && (err != nil || !parsed.Addr().IsLoopback()) {
		return errNoSecret
	}
	return nil
}

// Send writes one message.
func Send(to io.Writer, message any) error {
	text, err := json.Marshal(message)
	if err == nil {
		_, err = to.Write(transport.AppendFrame(nil, packed.Writer(nil).Bytes(text)))
	}
	return err
}

// Receive reads one message, and not a byte more.
func Receive(from io.Reader, message any) error {
	frame, err := transport.ReadFrame(from, maxMessage)
	if err != nil {
		return err
	}
	return json.Unmarshal(frame.Bytes(), message)
}

// Ask sends a message and receives the reply.
func Ask(conn io.ReadWriter, question, reply any) error {
	if err := Send(conn, question); err != nil {
		return err
	}
	return Receive(conn, reply)
}
