package bridge

import (
	"context"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
)

// sluice lists by statistics.
type sluice struct{ replies *replies }

const allQueues = "/queue/" + advisory.StatisticsDestination + ">"

// queues asks for all changes, since only then is a queue whose shard does not answer mentioned.
func (s sluice) queues(ctx context.Context) ([]Stock, error) {
	all, err := s.replies.statistics(ctx, allQueues, advisory.RequestChangedSince, "0")
	if err != nil {
		return nil, err
	} else if last := len(all) - 1; last < 0 || all[last].Count(advisory.KeyReplies) != int64(last) {
		return nil, blind("some of its statistics were lost on the way")
	}
	return queuesOf(all), nil
}

func queuesOf(statistics []advisory.Map) (all []Stock) {
	for _, reply := range statistics {
		if address := message.Address(reply.Text("destinationName")); isMovable(address) {
			size, known := reply.Number("size")
			all = append(all, Stock{Item: Item{Address: address}, Count: Count{size, known}})
		}
	}
	return all
}

// isMovable leaves out what ActiveMQ lists as a queue although it holds no application's messages: a composite, a
// consumer's wildcard, and requests for statistics that it had no plugin to answer.
func isMovable(a message.Address) bool {
	_, isFed := a.VirtualSource()
	return a.Scheme() == message.Queue && !strings.Contains(string(a), ",") && !a.IsStatistics() && (!a.IsPattern() || isFed)
}

func (s sluice) subscriptions(ctx context.Context) (all []Stock, err error) {
	replies, err := s.replies.statistics(ctx, "/queue/"+advisory.StatisticsSubscription)
	index := map[Item]int{} // A shared subscription has a reply for each member.
	for _, reply := range replies {
		if !reply.Flag("durable") {
			continue
		}
		item := Item{Address: message.Topic.Address(reply.Text("destinationName")), Subscription: reply.Text("subscriptionName")}
		if !reply.Flag("global") {
			item.ClientID = reply.Text("clientId")
		}
		if _, seen := index[item]; !seen {
			index[item] = len(all)
			all = append(all, Stock{Item: item, Selector: reply.Text("selector"), NoLocal: reply.Flag("noLocal"), Count: exactly(reply.Count("pendingQueueSize"))})
		}
		stock := &all[index[item]]
		stock.Count.Least += reply.Count(advisory.KeyUnacknowledged)
		if reply.Flag("shared") && !reply.Flag("global") {
			stock.obstacle = "it is shared within one client id, which the bridge cannot join: let its owner empty it"
		}
	}
	return all, err
}

func (sluice) count(context.Context, message.Address, int) (Count, error) { return Count{}, nil }
