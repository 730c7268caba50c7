package integration_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	wire "github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestOperatorResolvesTransactionsThatWereInDoubtAtACrash(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	sluice := func(args ...string) *harness.Process { return harness.Start(t, append(args, "--url", node.URL(""))...) }
	output := func(args ...string) string { return harness.Run(t, append(args, "--url", node.URL(""))...).Stdout() }
	branch := func(name string, step byte) *wire.TransactionInfo {
		return &wire.TransactionInfo{ID: wire.TransactionID{Type: wire.XATransaction, Format: 7, Global: name, Branch: "\x01"}, Step: step}
	}
	c := mustLoginOpenWire(t, dialSocket(t, node.OpenWire), "")
	for _, name := range []string{"a", "b"} {
		if err := errors.Join(c.Send(name, branch(name, wire.Begin).ID), c.Ask(branch(name, wire.End)), c.Ask(branch(name, wire.Prepare))); err != nil {
			t.Fatal(err)
		}
	}
	node.Kill()
	node.Restart()

	expectText(t, output("transactions"), "7:61:01", "7:62:01", c.ID)
	expectText(t, output("transactions", "commit", "7:61:01"), "Committed 7:61:01.")
	expectText(t, output("transactions", "rollback", "7:62:01"), "Rolled back 7:62:01.")
	expectFailure(t, sluice("transactions", "commit", "7:62:01"), "rolled back by an operator")
	expectFailure(t, sluice("transactions", "commit", "7:63:01"), "there is no transaction 7:63:01")
	if left := output("transactions"); strings.Contains(left, "7:6") {
		t.Errorf("these are still in doubt:\n%s", left)
	}
	reader := stomptest.Dial(t, node.STOMP)
	reader.Subscribe("/queue/a")
	reader.Receive()
	reader.Send("/queue/b", "first")
	reader.Subscribe("/queue/b")
	reader.ReceiveText("first")

	const heuristicRollback = "xaErrorCode:6"
	err := mustLoginOpenWire(t, dialSocket(t, node.OpenWire), "").Ask(branch("b", wire.CommitTwoPhase))
	if err == nil || !strings.HasSuffix(err.Error(), heuristicRollback) {
		t.Errorf("the transaction manager's commit got %v, want %s", err, heuristicRollback)
	}
}

func TestOnlyAnAdminResolvesATransactionInDoubtAndMayRepeatThat(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--shards", "2", "--config", withUsers(t, "shop, send: '>'", "watch, monitor: true", "root, admin: true"))
	gateway := harness.Gateway(t, node)
	shop := mustLoginOpenWire(t, dialSocket(t, gateway.OpenWire), "shop")
	tx := wire.TransactionID{Type: wire.XATransaction, Format: 7, Global: "a", Branch: "\x01"}
	step := func(step byte) error { return shop.Ask(&wire.TransactionInfo{ID: tx, Step: step}) }
	if err := errors.Join(shop.Send("a", tx), step(wire.End), step(wire.Prepare)); err != nil {
		t.Fatal(err)
	}

	expectText(t, runAs(t, gateway, "watch", "", "transactions"), "7:61:01", "shop", "status 0")
	expectText(t, runAs(t, gateway, "shop", "", "transactions"), "monitor", "status 1")
	expectText(t, callAs(t, gateway, "watch", "POST /api/v1/transactions/7:61:01/commit"), "403")
	for range 2 {
		expectText(t, runAs(t, gateway, "root", "", "transactions", "commit", "7:61:01"), "Committed 7:61:01.", "status 0")
	}
	expectText(t, callAs(t, gateway, "root", "POST /api/v1/transactions/7:61:01/rollback"), "409")
	expectText(t, callAs(t, gateway, "root", "GET /api/v1/queues/a"), `"messages":1,`)
}

func TestABranchThatSendsOnAFullDiskIsRolledBackWithTheCause(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--min-free-disk", "1000000GiB")
	c := mustLoginOpenWire(t, dialSocket(t, node.OpenWire), "")
	tx := wire.TransactionID{Type: wire.XATransaction, Format: 7, Global: "a", Branch: "\x01"}
	m, err := c.Producer("a")
	m.Transaction = tx
	c.Post(m)
	if err := errors.Join(err, c.Ask(&wire.TransactionInfo{ID: tx, Step: wire.End})); err != nil {
		t.Fatal(err)
	}
	refusal := fmt.Sprint(c.Ask(&wire.TransactionInfo{ID: tx, Step: wire.Prepare}))
	expectText(t, refusal, "min-free-disk", "xaErrorCode:100")
	if strings.Count(refusal, "rolled back") != 1 {
		t.Errorf("%q does not say just once that it was rolled back", refusal)
	}
}
