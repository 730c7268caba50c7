package bridge

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/internal/client"
)

// rabbitMQ lists nothing, and neither does a broker that the client does not know.
type rabbitMQ struct {
	end          *end
	ownConsumers int64
}

func (rabbitMQ) queues(context.Context) ([]Stock, error) {
	return nil, blind("the broker tells no client what it has (for RabbitMQ, see rabbitmqctl list_queues)")
}

// subscriptions finds none, since a subscription of RabbitMQ's is a queue.
func (rabbitMQ) subscriptions(context.Context) ([]Stock, error) { return nil, nil }

// count is exact only while the queue has no consumer but the bridge, since RabbitMQ counts only the messages that none holds.
func (r rabbitMQ) count(ctx context.Context, queue message.Address, _ int) (Count, error) {
	conn, err := r.end.get(ctx)
	if err != nil {
		return Count{}, err
	} else if conn.Product() != client.RabbitMQ || conn.Server().Protocol != client.AMQP {
		return Count{}, blind("it cannot be asked what a queue holds (for RabbitMQ, use amqp://)")
	}
	ctx, cancel := within(ctx)
	defer cancel()
	reply, err := conn.ManageRabbitMQ(ctx, http.MethodGet, "/queues/"+url.PathEscape(queue.Name()), amqptype.Writer{}.Null())
	if errors.Is(err, client.ErrNotFound) {
		return Count{}, blindSpotError{err}
	}
	figures := map[any]int64{}
	entries, _ := reply.(message.Entries)
	for _, entry := range entries {
		if name, isText := entry.Key.(string); isText {
			value, _ := message.JMSValue(entry.Value)
			figures[name], _ = value.(int64)
		}
	}
	ready, counted := figures["message_count"]
	return Count{ready, counted && figures["consumer_count"] <= r.ownConsumers}, err
}
