package source

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/internal/client"
)

var (
	// ActiveMQ's authorization plugin refuses in these words, and names the destination after them.
	unauthorized           = regexp.MustCompile(`is not authorized to`)
	unauthorizedStatistics = regexp.MustCompile(`is not authorized to [\w ]+: \w+://ActiveMQ\.Statistics\.`)
)

const statisticsRights = `give this user write and admin on the queues and topics "ActiveMQ.Statistics.>"`

func lacksStatisticsRights(err error) bool {
	return err != nil && unauthorizedStatistics.MatchString(err.Error())
}

// checkProduct refuses a broker on which the collector's requests would only pile up as ordinary messages.
func checkProduct(conn *client.Conn) error {
	if product := conn.Product(); product == client.Artemis || product == client.RabbitMQ {
		return fmt.Errorf("it is %s, which lacks ActiveMQ Classic's advisories and statistics, and so cannot be watched", product)
	}
	return nil
}

// explain adds the likely way out to the error that has ended a session with ActiveMQ.
func (w *session) explain(err error) error {
	switch {
	case err == nil || w.isSluice:
		return err
	case lacksStatisticsRights(err):
		return fmt.Errorf("%w; %s", err, statisticsRights)
	case unauthorized.MatchString(err.Error()) && strings.Contains(err.Error(), advisory.Prefix):
		return fmt.Errorf(`%w; give this user read and admin on the topics "%s>"`, err, advisory.Prefix)
	case !w.introduced && w.server.Protocol == client.STOMP && !unauthorized.MatchString(err.Error()):
		return fmt.Errorf("%w; ActiveMQ also needs XStream and Jettison on its class path", err)
	}
	return err
}
