package message

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/message/amqptype"
)

// An AMQP id may be a number, a UUID or bytes. Where only text will do, it is spelled as JMS clients spell it, so that
// a reply from any protocol gives the requester its own id back, with its type.
const (
	idPrefix     = "ID:"
	ulongPrefix  = "AMQP_ULONG:"
	uuidPrefix   = "AMQP_UUID:"
	binaryPrefix = "AMQP_BINARY:"
)

// idScalar is a message-id or a correlation-id as text, or null.
func idScalar(v amqptype.Value) Scalar {
	plain := ScalarOf(v)
	switch {
	case v.Code == amqptype.Ulong0, v.Code == amqptype.SmallUlong, v.Code == amqptype.Ulong:
		return StringScalar(idPrefix + ulongPrefix + plain.String())
	case v.Code == amqptype.UUID:
		return StringScalar(idPrefix + uuidPrefix + plain.String())
	case v.Code.IsBinary():
		return StringScalar(idPrefix + binaryPrefix + strings.ToUpper(plain.String()))
	}
	return plain
}

// TypedIDs spells the typed ids that a person may mean by a text: a number, a UUID, or bytes in hexadecimal or as they are.
func TypedIDs(text string) []string {
	ids := []string{idPrefix + binaryPrefix + strings.ToUpper(hex.EncodeToString([]byte(text)))}
	if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		ids = append(ids, idPrefix+ulongPrefix+text)
	}
	if _, err := hex.DecodeString(text); err == nil {
		ids = append(ids, idPrefix+binaryPrefix+strings.ToUpper(text))
	}
	if id, isUUID := parseUUID(text); isUUID {
		ids = append(ids, idScalar(id).String())
	}
	return ids
}

func parseUUID(text string) (amqptype.Value, bool) {
	id, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	return amqptype.Value{Code: amqptype.UUID, Data: id}, err == nil && len(id) == 16
}

// AppendAMQPID appends the id that a text spells. ActiveMQ leaves out "ID:" in a correlation-id, so that is optional.
func AppendAMQPID(w amqptype.Writer, text string) amqptype.Writer {
	typed := strings.TrimPrefix(text, idPrefix)
	if digits, found := strings.CutPrefix(typed, ulongPrefix); found {
		if n, err := strconv.ParseUint(digits, 10, 64); err == nil {
			return w.Ulong(n)
		}
	}
	if digits, found := strings.CutPrefix(typed, uuidPrefix); found {
		if id, isUUID := parseUUID(digits); isUUID {
			return w.Value(id)
		}
	}
	if digits, found := strings.CutPrefix(typed, binaryPrefix); found {
		if id, err := hex.DecodeString(digits); err == nil {
			return w.Binary(id)
		}
	}
	return w.String(text)
}
