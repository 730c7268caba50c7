package source

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/client"
)

const loginsNote = "needs a login"

// loginRefusal tells the refusal of a login, by Sluice or ActiveMQ, from that of a broker which is busy or stopping.
var loginRefusal = regexp.MustCompile(`(?i)login refused|password|authenticat|certificate required|client certificate`)

// logins remembers which brokers let in only their users, since the history of such a broker is not for everybody
// either. It outlasts a restart, and includes the brokers that are no longer watched.
type logins struct {
	mu     sync.Mutex
	needed map[string]bool // The key is a broker's addresses. A broker that has never answered is missing.
}

// learn notes how a server has answered the collector's login.
func (l *logins) learn(recorder *history.Recorder, broker Broker, refusal error) error {
	if refusal != nil && !loginRefusal.MatchString(refusal.Error()) {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	needed := refusal != nil || broker.hasLogin()
	if was, known := l.needed[broker.String()]; known && was == needed {
		return nil
	}
	l.needed[broker.String()] = needed
	return recorder.Note(history.Notes{loginsNote: l.needed})
}

func (b Broker) hasLogin() bool {
	return slices.ContainsFunc(b.servers, func(s client.Server) bool { return s.User != "" || s.HasCertificate() })
}

// Passwords returns the passwords in the brokers' URLs, by user name. Of several for one name, the first counts.
func Passwords(sources []*Source) map[string]string {
	passwords := map[string]string{}
	for _, source := range sources {
		for _, s := range source.broker.servers {
			if s.User != "" && s.Password != "" && passwords[s.User] == "" {
				passwords[s.User] = s.Password
			}
		}
	}
	return passwords
}

// Public returns nil if every broker is known to let in a client that does not log in.
func (shared *Shared) Public(sources []*Source) error {
	shared.logins.mu.Lock()
	needed := maps.Clone(shared.logins.needed)
	shared.logins.mu.Unlock()
	for _, s := range sources {
		if s.broker.hasLogin() {
			needed[s.broker.String()] = true
		} else if _, known := needed[s.broker.String()]; !known {
			return fmt.Errorf("broker %s has not answered yet, and may have users", s.broker)
		}
	}
	for _, broker := range slices.Sorted(maps.Keys(needed)) {
		if needed[broker] {
			return fmt.Errorf("broker %s has users", broker)
		}
	}
	return nil
}
