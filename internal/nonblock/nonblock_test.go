package nonblock_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/sluicemq/sluice/internal/nonblock"
)

func pair() (near, far net.Conn, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, nil, err
	}
	defer listener.Close()
	near, err = net.Dial("tcp", listener.Addr().String())
	if err == nil {
		far, err = nonblock.Listener(listener).Accept()
	}
	return nonblock.Conn(near), far, func() { _, _ = near.Close(), far.Close() }, err
}

func connected(t *testing.T) (near, far net.Conn) {
	near, far, stop, err := pair()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	_, _ = near.SetDeadline(time.Now().Add(time.Minute)), far.SetDeadline(time.Now().Add(time.Minute))
	return near, far
}

func TestItKeepsTheContractOfAConnection(t *testing.T) { nettest.TestConn(t, pair) }

func TestALongWriteArrivesWholeAndThenTheEnd(t *testing.T) {
	near, far := connected(t)
	sent := make([]byte, 24<<20)
	_, _ = rand.Read(sent)
	go func() {
		_, _ = near.Write(sent)
		_ = near.(interface{ CloseWrite() error }).CloseWrite()
	}()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("got %d of %d bytes (%v)", len(got), len(sent), err)
	}
}

func TestFailuresAreThoseOfPackageNet(t *testing.T) {
	near, far := connected(t)
	_, _ = near.Write([]byte("unread"))
	_ = near.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	if n, err := near.Write(make([]byte, 64<<20)); n == 64<<20 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a write that nobody reads gave %d, %v", n, err)
	}
	_ = far.Close() // with input unread, which resets the connection
	if _, err := near.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a read after a reset gave %v", err)
	}
	if _, err := far.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a read after Close gave %v", err)
	}
}
