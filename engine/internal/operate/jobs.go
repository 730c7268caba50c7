package operate

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// jobCursor is the shard and the key at which the next page of jobs begins. Jobs are listed as they lie, one shard after
// another, so that a page costs the same however many there are.
const jobCursor = "%x-%x"

// schedules lists the shards that have jobs, in order, with the number of all jobs and the shards that did not answer.
func (b Broker) schedules(ctx context.Context) (shards []link.ShardID, jobs int64, missing []link.ShardID, err error) {
	answers, missing, err := b.askAll(ctx, Question{Topic: countingJobs})
	for _, a := range answers {
		if a.Count > 0 {
			shards = append(shards, a.Host)
			jobs += a.Count
		}
	}
	slices.Sort(shards)
	return shards, jobs, missing, err
}

// Jobs implements admin.Broker.
func (b Broker) Jobs(ctx context.Context, l admin.Listing) (page admin.Page[admin.Job], err error) {
	if l.Sort != "" || l.Reverse {
		return page, link.Errorf(link.Invalid, "jobs cannot be sorted: they come in the order in which they were scheduled")
	}
	var from Question
	if _, err := fmt.Sscanf(l.After, jobCursor, &from.Shard, &from.Scan.At); err != nil && l.After != "" {
		return page, admin.BadCursor(l.After)
	}
	var shards []link.ShardID
	page.Items = []admin.Job{}
	shards, page.Total, page.Missing, err = b.schedules(ctx)
	for _, shard := range shards {
		q := Question{Topic: listingJobs, Shard: shard, Listing: admin.Listing{Filter: l.Filter, Limit: l.Limit - len(page.Items)}}
		if shard < from.Shard {
			continue
		} else if shard == from.Shard {
			q.Scan = from.Scan
		}
		a, err := b.ask(ctx, q)
		page.Items = append(page.Items, a.Jobs...)
		if err != nil || !a.Scan.Done {
			page.Next = fmt.Sprintf(jobCursor, shard, a.Scan.At)
			return page, err
		}
	}
	return page, err
}

// CancelJobs implements admin.Broker. A queue takes its jobs along when it moves, so this waits for a move to end, and
// looks again after one.
func (b Broker) CancelJobs(ctx context.Context, address message.Address, id string) (admin.Outcome, error) {
	if address.IsWildcard() {
		return admin.Outcome{}, link.Errorf(link.Invalid, "%q is a pattern: name one destination, as `sluice jobs` shows it", address.Name())
	}
	var cancelled int64
	shard, err := b.restingPlace(ctx, address)
	for last := link.Nowhere; err == nil && shard != last; {
		var missing []link.ShardID
		missing, err = b.cancelEverywhere(ctx, Question{Address: address, Job: id}, &cancelled)
		if err == nil && len(missing) > 0 {
			err = link.Errorf(link.Unavailable, "shards %v did not answer, and may have more such jobs: see `sluice cluster status`", missing)
		}
		last = shard
		if err == nil {
			shard, err = b.restingPlace(ctx, address)
		}
	}
	switch {
	case err != nil && cancelled > 0:
		err = fmt.Errorf("cancelling stopped after %d jobs: %w", cancelled, err)
	case err == nil && cancelled == 0 && id != "":
		err = link.Errorf(link.NotFound, "%q has no job %.60q, which may have fired: `sluice jobs` lists them", address.Name(), id)
	}
	return done(cancelled), err
}

// restingPlace is the shard of a destination that is not moving. One that does not exist may still have jobs.
func (b Broker) restingPlace(ctx context.Context, address message.Address) (shard link.ShardID, err error) {
	err = settle(ctx, func() error {
		a, err := b.askHost(ctx, Question{Topic: describing, Address: address})
		shard = a.Destination.Shard
		if a.Destination.Moving {
			return link.Errorf(link.Blocked, "queue %q is on its way between shards: try again when it has arrived", address.Name())
		}
		return err
	})
	if refused(err, link.NotFound) {
		return link.Home, nil
	}
	return shard, err
}

// cancelEverywhere asks every shard that has jobs, since a forwarded one waits where it was sent, and adds to a count.
func (b Broker) cancelEverywhere(ctx context.Context, q Question, cancelled *int64) (missing []link.ShardID, err error) {
	shards, _, missing, err := b.schedules(ctx)
	q.Topic = cancellingJobs
	for _, shard := range shards {
		q.Shard = shard
		for q.Scan = (dispatch.Scan{Request: rand.Uint64()}); !q.Scan.Done; {
			a, err := b.ask(ctx, q)
			if err != nil {
				return missing, err
			}
			*cancelled += a.Scan.Count - q.Scan.Count
			q.Scan = a.Scan
		}
	}
	return missing, err
}

func (d Desk) listJobs(ctx context.Context, q Question, a *Answer) error {
	a.Scan = q.Scan
	matches, full := admin.JobMatcher(q.Listing.Filter), false
	return d.scan(ctx, a, browsePatience, func(o *dispatch.Operator) bool {
		o.Jobs(&a.Scan, func(job dispatch.Job) bool {
			if !matches(job.ID.String(), job.To) {
				return true
			}
			full = len(a.Jobs) >= q.Listing.Limit
			if !full {
				s := job.Schedule
				a.Jobs = append(a.Jobs, admin.Job{ID: job.ID.String(), Destination: job.To.Clone(), Due: job.Due, Fired: job.Fired,
					Period: s.Period, Repeat: s.Repeat, Cron: strings.Clone(s.Cron), Size: job.BodyLen()})
			}
			return !full
		})
		return !full
	})
}
