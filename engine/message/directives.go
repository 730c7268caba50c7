package message

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// The names by which a producer schedules a message. ActiveMQ has the first four, and Artemis the last two.
const (
	ScheduledDelay    = "AMQ_SCHEDULED_DELAY"
	ScheduledPeriod   = "AMQ_SCHEDULED_PERIOD"
	ScheduledRepeat   = "AMQ_SCHEDULED_REPEAT"
	ScheduledCron     = "AMQ_SCHEDULED_CRON"
	scheduledTime     = "AMQ_SCHEDULED_TIME"
	scheduledDelivery = "_AMQ_SCHED_DELIVERY"
)

// UserID is the name under which JMS shows who sent a message. Only the broker can vouch for it.
const UserID = "JMSXUserID"

// A Directive is a header or property that tells the broker what to do with a message. It means the same in every protocol.
type Directive uint8

const (
	setsPriority Directive = iota + 1
	setsMode
	setsExpiry
	setsTimestamp
	setsGroup
	setsKey
	setsHiddenKey
	setsSubscription
	setsClientID
	setsTime
	setsDelay
	setsPeriod
	setsRepeat
	setsCron
)

// DirectiveOf is zero for a name that means nothing to the broker.
func DirectiveOf(name string) Directive {
	switch name {
	case "JMSPriority":
		return setsPriority
	case "JMSDeliveryMode":
		return setsMode
	case "JMSExpiration":
		return setsExpiry
	case "JMSTimestamp":
		return setsTimestamp
	case "JMSXGroupID", "_AMQ_GROUP_ID":
		return setsGroup
	case DuplicateKey:
		return setsKey
	case HiddenKey:
		return setsHiddenKey
	case ToSubscription:
		return setsSubscription
	case ToClientID:
		return setsClientID
	case scheduledTime, scheduledDelivery:
		return setsTime
	case ScheduledDelay:
		return setsDelay
	case ScheduledPeriod:
		return setsPeriod
	case ScheduledRepeat:
		return setsRepeat
	case ScheduledCron:
		return setsCron
	}
	return 0
}

// Schedules reports whether the directive delays or repeats a message.
func (d Directive) Schedules() bool { return d >= setsTime }

// IsHidden reports whether the directive is about one send alone, so that the edge takes it off the message.
func (d Directive) IsHidden() bool { return setsHiddenKey <= d && d <= setsClientID }

// Obey puts a directive's value into the envelope, which then points into it. The error lacks the directive's name.
func (m *Message) Obey(d Directive, value Scalar) (err error) {
	if d.Schedules() && m.Schedule == nil {
		m.Schedule = &Schedule{}
	}
	switch d {
	case setsPriority:
		var priority int64
		priority, err = value.Whole(math.MinInt64)
		m.SetPriority(priority)
	case setsMode:
		m.Persistent, err = isPersistentMode(value.String())
	case setsExpiry:
		m.Expires, err = value.Whole(math.MinInt64)
		m.Expires = max(m.Expires, 0)
	case setsTimestamp:
		m.Timestamp, err = value.Whole(math.MinInt64)
	case setsGroup:
		m.Group = value.String()
	case setsKey:
		if !m.hiddenKey {
			m.Key, err = keyOf(value)
		}
	case setsHiddenKey:
		m.hiddenKey = true
		m.Key, err = keyOf(value)
	case setsSubscription:
		m.recipient().Name = value.String()
	case setsClientID:
		m.recipient().ClientID = value.String()
	case setsTime:
		m.Schedule.At, err = value.Whole(0)
	case setsDelay:
		m.Schedule.Delay, err = value.Whole(math.MinInt64)
		m.Schedule.Delay = max(m.Schedule.Delay, 0) // a program has subtracted the present from a time just past
	case setsPeriod:
		m.Schedule.Period, err = value.Whole(0)
	case setsRepeat:
		m.Schedule.Repeat, err = value.Whole(-1)
	case setsCron:
		m.Schedule.Cron = value.String()
	}
	return err
}

// SetPriority clamps a priority to those that there are.
func (m *Message) SetPriority(priority int64) { m.Priority = uint8(min(max(priority, 0), MaxPriority)) }

func isPersistentMode(mode string) (bool, error) {
	switch strings.ToUpper(strings.TrimSpace(mode)) {
	case "2", "PERSISTENT", "TRUE":
		return true, nil
	case "1", "NON_PERSISTENT", "FALSE":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither PERSISTENT nor NON_PERSISTENT", mode)
}

// Whole reads a whole number from a number of any type, since JavaScript has only doubles, or from its text.
func (v Scalar) Whole(least int64) (int64, error) {
	n, ok := v.Int(), v.typ == IntType
	switch {
	case v.typ == FloatType:
		n, ok = int64(v.Float()), math.Abs(v.Float()) < math.MaxInt64
	case v.IsText():
		var err error
		n, err = strconv.ParseInt(strings.TrimSpace(v.text), 10, 64)
		ok = err == nil
	}
	switch {
	case !ok:
		return 0, fmt.Errorf("%.40q is not a whole number", v.String())
	case n < least:
		return 0, fmt.Errorf("is %d, but must be at least %d", n, least)
	}
	return n, nil
}
