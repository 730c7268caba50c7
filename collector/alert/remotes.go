package alert

// checkRemotes finds the remote replicas from which a disaster would now lose too much.
func (w *watch) checkRemotes(round *Round, found findings) {
	l := w.settings.of(w.broker, "", "")
	for _, n := range round.Nodes {
		if !n.Remote || l.remoteLag == 0 || n.Behind < l.remoteLag {
			continue
		}
		summary := inSeconds(n.Behind) + " behind"
		if !n.Reachable {
			summary += ", and out of reach"
		}
		found[key{"remote_lag", n.Name}] = finding{round.Time.Add(-n.Behind), true, summary, l.resolveAfter}
	}
}
