package source

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/audit"
	"github.com/sluicemq/sluice/internal/client"
)

const aboutAudit = "audit"

// auditing is how a session follows a Sluice's audit log. The broker keeps its records whether or not they are read, and
// the bookmark is spooled with the rows, so each is stored once whatever fails.
type auditing struct {
	due   bool // There may be new records.
	asked bool // One request is under way at a time.
}

func (w *session) auditIsDue() bool {
	return w.auditing.due && !w.auditing.asked && w.hasAudit() && w.lost == nil
}

// hasAudit is false for an earlier release, which would end the connection at the request.
func (w *session) hasAudit() bool { return w.identity.Flag(advisory.KeyHasAudit) }

func (w *session) askForAudit() error {
	w.auditing = auditing{asked: true}
	m := request("/queue/"+advisory.StatisticsAudit, aboutAudit)
	m.Headers[advisory.RequestChangedSince] = strconv.FormatUint(w.bookmark.Audited, 10)
	return w.conn.Post(m)
}

func (w *session) receiveAudit(m *client.Message) error {
	w.auditing.asked = false
	var page audit.Page
	reply, err := advisory.DecodeMap(m.Body)
	if err == nil {
		err = json.Unmarshal([]byte(reply.Text(advisory.KeyAuditPage)), &page)
	}
	if err != nil {
		w.warnOnce("the audit log is unreadable", "error", err)
		return nil
	}
	if page.Dropped > max(w.bookmark.Audited, w.bookmark.Dropped) {
		w.batch.Audit = append(w.batch.Audit, history.Audit{Time: w.heard, Broker: w.name, ID: page.Dropped, Action: "gap", Outcome: string(audit.Failed),
			Reason: "the broker dropped records before the collector had read them: they are in its leader's log"})
		w.bookmark.Dropped = page.Dropped
	}
	for _, r := range page.Records {
		w.batch.Audit = append(w.batch.Audit, history.Audit{
			Time: time.UnixMilli(r.Time), Broker: w.name, ID: r.ID, Revision: r.Revision, User: r.User, Peer: r.Peer, Via: r.Via,
			Action: r.Action, Target: r.Target, Arguments: r.Arguments, Count: r.Count, Outcome: string(r.Outcome), Reason: r.Reason,
		})
		w.bookmark.Audited = r.Revision
	}
	if err := w.commit(); err != nil || !page.More || w.lost != nil {
		return err
	}
	return w.askForAudit()
}
