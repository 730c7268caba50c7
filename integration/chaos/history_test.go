//go:build linux

package chaos_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
)

// history is all that the clients did and saw, in the order in which they reported it. Producers never send a
// message twice, so whatever comes twice is the broker's doing.
type history struct {
	mu     sync.Mutex
	sends  []send // by the message's number
	events []event
	// Counts, for the test to see that work goes on. Both are by client.
	confirms, receipts map[string]int
}

type send struct {
	producer    int // a connection
	queue       string
	transaction []int // all its messages
	outcome     outcome
}

type outcome int

const (
	inDoubt outcome = iota
	confirmed
	aborted
)

// event is a delivery, or else the confirmation of an acknowledgement.
type event struct {
	body        string
	consumer    int // a connection, or zero
	queue       string
	redelivered bool
}

func newHistory() *history { return &history{confirms: map[string]int{}, receipts: map[string]int{}} }

func body(n int) string { return strconv.Itoa(n) + strings.Repeat(".", n*37%300) }

// attempt numbers one message for each queue, before they are sent.
func (h *history) attempt(producer int, atomic bool, queues ...string) (numbers []int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range queues {
		numbers = append(numbers, len(h.sends)+i)
	}
	for _, queue := range queues {
		s := send{producer: producer, queue: queue}
		if atomic {
			s.transaction = numbers
		}
		h.sends = append(h.sends, s)
	}
	return numbers
}

func (h *history) conclude(client string, o outcome, numbers ...int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, n := range numbers {
		h.sends[n].outcome = o
	}
	h.confirms[client]++
}

func (h *history) note(client string, e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, e)
	h.receipts[client]++
}

func (h *history) progress(client string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.confirms[client] + h.receipts[client]
}

// verdict is what a history shows. What is missing may yet arrive, but what is wrong is wrong for good.
type verdict struct {
	wrong, missing                                 []error
	confirmed, transactions, inDoubt, redeliveries int
}

func (h *history) judge() (v verdict) {
	h.mu.Lock()
	defer h.mu.Unlock()
	seen := h.judgeEvents(&v)
	for n, s := range h.sends {
		switch s.outcome {
		case inDoubt:
			v.inDoubt++
		case confirmed:
			v.confirmed++
			if s.transaction != nil && s.transaction[0] == n {
				v.transactions++
			}
			if !seen[n] {
				v.missing = append(v.missing, fmt.Errorf("confirmed message %d to %s is lost", n, s.queue))
			}
		}
		for _, fellow := range s.transaction {
			if seen[fellow] && !seen[n] {
				v.missing = append(v.missing, fmt.Errorf("message %d arrived without %d, of the same transaction", fellow, n))
			}
		}
	}
	return v
}

func (h *history) judgeEvents(v *verdict) (seen map[int]bool) {
	type stream struct{ producer, consumer int }
	seen, gone, latest := map[int]bool{}, map[int]bool{}, map[stream]int{}
	wrong := func(format string, args ...any) { v.wrong = append(v.wrong, fmt.Errorf(format, args...)) }
	for _, e := range h.events {
		n, err := strconv.Atoi(strings.TrimRight(e.body, "."))
		if err != nil || n < 0 || n >= len(h.sends) || e.body != body(n) || e.queue != h.sends[n].queue && e.queue != deadLetters {
			wrong("nobody sent %.40q to %s", e.body, e.queue)
			continue
		}
		s := stream{h.sends[n].producer, e.consumer}
		switch {
		case e.consumer == 0:
			gone[n] = true
			continue
		case h.sends[n].outcome == aborted:
			wrong("message %d arrived although its transaction was aborted", n)
		case gone[n]:
			wrong("message %d came again after its acknowledgement was confirmed", n)
		case e.redelivered || e.queue == deadLetters:
			v.redeliveries++
		case seen[n]:
			wrong("message %d came again without the redelivered mark", n)
		case n < latest[s]:
			wrong("message %d came after %d, from the same producer", n, latest[s])
		default:
			latest[s] = n
		}
		seen[n] = true
	}
	return seen
}

func firstFew(faults []error) error {
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("%d violations, such as:\n%w", len(faults), errors.Join(faults[:min(len(faults), 5)]...))
}
