package admin

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
)

// Shard is one Raft group. The first is the home shard.
type Shard struct {
	ID       int      `json:"id"`
	Leader   string   `json:"leader"` // It is a member's id, or empty.
	Voters   []string `json:"voters"`
	Up       int      `json:"up"` // So many of the voters are up and can write.
	Queues   int      `json:"queues"`
	Topics   int      `json:"topics"`
	Messages int64    `json:"messages"`
	Bytes    int64    `json:"bytes"` // The messages in its queues take so much.
	// Problem says why it has no leader, or why its replicas cannot move.
	Problem string `json:"problem,omitempty"`
}

// MoveKind is what moves.
type MoveKind string

// These are the kinds of move.
const (
	AddReplica  MoveKind = "add-replica"
	DropReplica MoveKind = "drop-replica"
	MoveLeader  MoveKind = "leader"
	MoveQueue   MoveKind = "queue"
)

// Relocation is a move that is under way, or planned.
type Relocation struct {
	Kind    MoveKind `json:"kind"`
	Planned bool     `json:"planned"`
	Shard   int      `json:"shard"`          // It is the shard of the replica or leader, or the one to which the queue goes.
	Node    string   `json:"node,omitempty"` // It is a member's id.
	Queue   string   `json:"queue,omitempty"`
	With    int      `json:"with,omitempty"` // So many more queues go along.
	From    int      `json:"from"`           // The queue is on this shard now.
	// Bytes is the size of a replica's snapshot, of which Copied have arrived, or what is left of a queue.
	Bytes  int64 `json:"bytes"`
	Copied int64 `json:"copied"`
}

// Queue is a queue on one shard. While it moves, it is on two.
type Queue struct {
	Name       string  `json:"name"`
	Shard      int     `json:"shard"`
	Messages   int64   `json:"messages"`
	Bytes      int64   `json:"bytes"`
	Rate       float64 `json:"rate"` // It has lately been sent so many messages a second.
	Together   string  `json:"together,omitempty"`
	Pinned     bool    `json:"pinned,omitempty"`
	Arriving   bool    `json:"arriving,omitempty"`
	LeavingFor int     `json:"leaving_for,omitempty"`
}

// PlacedName is the Name of a Queue, which for a topic is its whole address.
func PlacedName(address message.Address) string {
	if address.IsTopic() {
		return string(address)
	}
	return NameOf(address)
}

// PlacedAddress undoes PlacedName.
func PlacedAddress(name string) message.Address { return dialect.ReadAddress(message.Queue, name) }

// Moving reports whether the queue is on its way from or to this shard.
func (q Queue) Moving() bool { return q.Arriving || q.LeavingFor != 0 }

type queueList struct {
	Queues []Queue `json:"queues"`
}

func routeShards(mux *http.ServeMux, cluster Cluster) {
	mux.HandleFunc("GET "+Path+"/queues", func(w http.ResponseWriter, r *http.Request) {
		if queues, err := cluster.Queues(r.Context()); err != nil {
			refuse(w, err)
		} else {
			reply(w, http.StatusOK, queueList{queues})
		}
	})
	mux.HandleFunc("PUT "+Path+"/queues/{queue}/shard", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(io.LimitReader(r.Body, 20)) // What is cut short is no number.
		if shard, err := strconv.Atoi(strings.TrimSpace(string(body))); err != nil {
			reply(w, http.StatusBadRequest, failure{"the body must be a shard's number"})
		} else {
			accept(w, cluster, cluster.Move(r.Context(), PlacedName(PlacedAddress(r.PathValue("queue"))), shard))
		}
	})
	mux.HandleFunc("POST "+Path+"/rebalance", func(w http.ResponseWriter, r *http.Request) {
		accept(w, cluster, cluster.Rebalance(r.Context()))
	})
}

// Queues calls Cluster.Queues on the server.
func (c Client) Queues(ctx context.Context) ([]Queue, error) {
	list, err := call(ctx, c, changePatience, http.MethodGet, Path+"/queues", "", func(l queueList) bool { return l.Queues != nil })
	return list.Queues, err
}

// Move calls Cluster.Move on the server.
func (c Client) Move(ctx context.Context, queue string, shard int) (Status, error) {
	return call(ctx, c, changePatience, http.MethodPut, Path+"/queues/"+url.PathEscape(string(PlacedAddress(queue)))+"/shard", strconv.Itoa(shard), isStatus)
}

// Rebalance calls Cluster.Rebalance on the server.
func (c Client) Rebalance(ctx context.Context) (Status, error) {
	return call(ctx, c, changePatience, http.MethodPost, Path+"/rebalance", "", isStatus)
}
