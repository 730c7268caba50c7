package advisory

import (
	"errors"
	"fmt"
)

// AlertInfo reports that one of a collector's alerts has fired or is resolved.
type AlertInfo struct {
	Rule    string
	Subject string
	State   string // "firing" or "resolved"
	Summary string
	Since   int64 // when the trouble began, in Unix milliseconds
}

const alertRoot = "AlertInfo"

func (a AlertInfo) element() element {
	return command(alertRoot, false, text("rule", a.Rule), text("subject", a.Subject), text("state", a.State),
		text("summary", a.Summary), signed("since", a.Since))
}

func readAlertInfo(e element) AlertInfo {
	return AlertInfo{
		Rule: e.textOf("rule"), Subject: e.textOf("subject"), State: e.textOf("state"),
		Summary: e.textOf("summary"), Since: e.signedOf("since"),
	}
}

// DecodeAlert reads the body of a request to StatisticsAlert.
func DecodeAlert(body []byte) (AlertInfo, error) {
	e, err := parse(body)
	if err != nil {
		return AlertInfo{}, fmt.Errorf("unreadable alert: %w", err)
	}
	a := readAlertInfo(e)
	if e.name != alertRoot || a.Rule == "" || a.State == "" {
		return AlertInfo{}, errors.New(`unreadable alert: write it like {"AlertInfo":{"rule":"r","subject":"s","state":"firing"}}`)
	}
	return a, nil
}
