package integration_test

import (
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
)

func TestJMSXUserIDCannotBeForged(t *testing.T) {
	t.Parallel()
	s := harness.Node(t, "--config", withUsers(t, "root, admin: true", "app, send: q"))
	ctx := amqptest.Context(t)
	session := amqpSession(t, "amqp://"+s.AMQP, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("app", passwordOf("app"))})
	sender, err := session.NewSender(ctx, "q", nil)
	for _, m := range []*amqp.Message{
		{Value: "field", Properties: &amqp.MessageProperties{UserID: []byte("root")}},
		{Value: "property", ApplicationProperties: map[string]any{"JMSXUserID": "root"}},
	} {
		if err == nil {
			err = sender.Send(ctx, m, nil)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	dialAs(t, s, "app").Send("/queue/q", "header", "JMSXUserID", "root")

	c := dialAs(t, s, "root")
	c.Subscribe("/queue/q", "id", "forged", "selector", "JMSXUserID = 'root'")
	c.Subscribe("/queue/q")
	for _, want := range [][2]string{{"field", "app"}, {"property", ""}, {"header", ""}} {
		if m := c.ReceiveText(want[0]); m.Get("JMSXUserID") != want[1] || m.Get("subscription") == "forged" {
			t.Errorf("got %v, want the user %q", m, want[1])
		}
	}
}
