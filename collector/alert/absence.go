package alert

import "time"

// absence follows an expected client on one broker.
type absence struct {
	present bool
	since   time.Time // Since this time, the client has been on none of the brokers that its entry covers.
}

func (m *Monitor) checkAbsences(w *watch, round *Round, found findings) {
	for i, e := range m.settings {
		if !e.expected || !e.broker.matches(w.broker) {
			continue
		}
		a := &w.absences[i]
		a.present = false
		for _, c := range round.Connections {
			a.present = a.present || e.client.matches(c.ClientID)
		}
		anywhere := false
		for _, other := range m.watches {
			anywhere = anywhere || other.absences[i].present
		}
		l := m.settings.of(w.broker, "", e.client.text)
		a.since = heldSince(a.since, !anywhere, round.Time)
		if !anywhere && l.absent > 0 {
			away := round.Time.Sub(a.since)
			found[key{"client_absent", e.client.text}] = finding{a.since, away >= l.absent, "not connected for " + inSeconds(away), l.resolveAfter}
		}
	}
}
