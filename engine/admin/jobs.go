package admin

import (
	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

// Job is a scheduled message. One that was sent to several destinations is a job for each, all with the same id.
type Job struct {
	ID          string          `json:"id"`
	Destination message.Address `json:"destination"`
	Due         int64           `json:"due"`
	Fired       int64           `json:"fired"`
	Period      int64           `json:"period"`
	Repeat      int64           `json:"repeat"`
	Cron        string          `json:"cron"`
	Size        int64           `json:"size"`
}

// JobMatcher reports whether a job passes the filter of a listing.
func JobMatcher(filter string) func(id string, destination message.Address) bool {
	named := dialect.ReadAddress(message.Queue, filter)
	match := matcher(filter)
	return func(id string, destination message.Address) bool {
		return id == filter || match(destination.Name()) || named.Matches(destination)
	}
}

// cancelJobs is the route that cancels a destination's jobs, or the one whose id is in the path.
func cancelJobs(b Broker, scheme message.Scheme) route {
	return func(x *exchange) func() (any, error) {
		x.name(scheme)
		x.may(access.Manage, x.address)
		read[struct{}](x) // An id or a selector that was given elsewhere must not cancel them all.
		return func() (any, error) { return b.CancelJobs(x.Context(), x.address, x.PathValue("id")) }
	}
}
