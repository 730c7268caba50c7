package demo

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/internal/backoff"
	"github.com/sluicemq/sluice/internal/client"
)

// Story tells the user what to look for. Its times are those of the default alert thresholds.
const Story = `  at once      demo.orders and the topic demo.prices are busy and healthy
  at once      order 4711 is never paid, and ` + "`sluice trace orderId=4711`" + ` shows why
  every 2 min  demo.emails gets a burst, and drains; demo.quotes expire unread
  after 1 min  demo-report, which connects every few seconds, is listed as flapping
  after 2 min  demo-shipping-old, which holds messages and acknowledges none, is a zombie
  after 5 min  demo.invoices raises alerts for its backlog, and demo.audit for having no consumer
`

// strayOrder is the number of the first order.
const strayOrder = 4711

const (
	orders   = "queue://demo.orders"
	payments = "queue://demo.payments"
	invoices = "queue://demo.invoices"
	emails   = "queue://demo.emails"
	shipping = "queue://demo.shipping"
	quotes   = "queue://demo.quotes"
	audit    = "queue://demo.audit"
	prices   = "topic://demo.prices"
)

func (b Broker) shop() []service {
	const ms = time.Millisecond
	stomp, amqp := b.STOMP, b.AMQP
	return []service{
		{name: "checkout", servers: amqp, play: produce(orders, wave(45, 3*time.Minute), order)},
		{name: "orders-1", servers: stomp, play: work(orders, 20*ms)},
		{name: "orders-2", servers: stomp, play: work(orders, 20*ms)},
		{name: "orders-3", servers: amqp, play: work(orders, 20*ms)},

		{name: "till", servers: stomp, play: produce(payments, wave(20, 3*time.Minute), payment)},
		{name: "payments-1", servers: amqp, play: work(payments, 30*ms)},
		{name: "payments-2", servers: stomp, play: work(payments, 30*ms)},

		{name: "billing", servers: stomp, play: produce(invoices, wave(10, 70*time.Second), order)},
		{name: "invoice-printer", servers: amqp, play: work(invoices, 350*ms)},

		{name: "newsletter", servers: amqp, play: produce(emails, bursts(2, 70), email)},
		{name: "mailer", servers: stomp, play: work(emails, 55*ms)},

		{name: "warehouse", servers: amqp, play: produce(shipping, wave(6, 100*time.Second), order)},
		{name: "shipping", servers: amqp, play: work(shipping, 60*ms)},
		// It rests so that whoever closes it sees the alert resolve.
		{name: "shipping-old", servers: stomp, play: hang(shipping), rest: 3 * time.Minute},

		{name: "pricing", servers: stomp, play: produce(prices, wave(15, 45*time.Second), price)},
		{name: "storefront-1", servers: stomp, play: work(prices, ms)},
		{name: "storefront-2", servers: amqp, play: work(prices, ms)},

		{name: "quoting", servers: stomp, play: produce(quotes, bursts(0, 4), price)},
		{name: "auditing", servers: amqp, play: produce(audit, once(20), order)},
		{name: "report", servers: stomp, play: flap, rest: 4 * time.Second},
	}
}

// wave is a rate that swings by a third around its mean.
func wave(mean float64, period time.Duration) func(time.Duration) float64 {
	return func(t time.Duration) float64 { return mean * (1 + math.Sin(2*math.Pi*t.Seconds()/period.Seconds())/3) }
}

// bursts is a rate that peaks for the first 20 seconds of every two minutes.
func bursts(usual, peak float64) func(time.Duration) float64 {
	return func(t time.Duration) float64 {
		if t%(2*time.Minute) < 20*time.Second {
			return peak
		}
		return usual
	}
}

// once is a rate that lasts for ten seconds, and is zero from then on.
func once(rate float64) func(time.Duration) float64 {
	return func(t time.Duration) float64 {
		if t < 10*time.Second {
			return rate
		}
		return 0
	}
}

// hang takes messages and acknowledges none.
func hang(destination string) role {
	return func(ctx context.Context, conn *client.Conn) error {
		err := conn.Subscribe(client.Subscription{ID: "1", From: destination, Prefetch: 25})
		for err == nil && ctx.Err() == nil {
			_, err = conn.Receive(ctx, 1)
		}
		return err
	}
}

// flap plays a script that connects for a moment, and sometimes crashes.
func flap(ctx context.Context, conn *client.Conn) error {
	if backoff.Sleep(ctx, rand.N(time.Second), nil) && rand.N(4) == 0 {
		conn.Drop()
	}
	return nil
}

func pick(choices ...string) string { return choices[rand.N(len(choices))] }

func product() string { return pick("kettle", "lamp", "rucksack", "notebook", "umbrella", "teapot") }

func amount() float64 { return 5 + 120*rand.Float64() }

func document(format string, args ...any) client.Message {
	return client.Message{Body: fmt.Appendf(nil, format, args...), Headers: map[string]any{"content-type": "application/json"}}
}

// aboutOrder is a document about the nth order, which has these fields besides that order's number.
func aboutOrder(n int, fields string) client.Message {
	id := strconv.Itoa(strayOrder + n - 1)
	m := document(`{"order":%s,%s}`, id, fields)
	m.Headers["orderId"] = id
	return m
}

func order(n int) client.Message {
	return aboutOrder(n, fmt.Sprintf(`"product":%q,"quantity":%d,"total":%.2f,"country":%q`,
		product(), 1+rand.N(4), amount(), pick("DE", "FR", "GB", "JP", "US")))
}

// payment is cut short about once a minute, beginning with the first. So it fails, is rejected, and becomes a dead letter.
func payment(n int) client.Message {
	m := aboutOrder(n, fmt.Sprintf(`"amount":%.2f,"currency":"EUR","method":%q`, amount(), pick("card", "transfer", "voucher")))
	if n%1000 == 1 {
		m.Body = m.Body[:len(m.Body)/2]
	}
	return m
}

func email(n int) client.Message {
	return document(`{"to":"customer%d@example.com","template":%q}`, n, pick("offer", "receipt", "welcome"))
}

func price(int) client.Message {
	m := document(`{"product":%q,"price":%.2f}`, product(), amount())
	m.TTL = 30 * time.Second
	return m
}
