package client

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	gateway "github.com/sluicemq/sluice/gateway/stomp"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// chosenIDHeader is the one header in which a STOMP sender can give a message an id. Only RabbitMQ acts on it.
const chosenIDHeader = "amqp-message-id"

var errBodyLeftOut = errors.New("ActiveMQ gives STOMP no body of a map, a stream or an object, and this may be one: use tcp://")

func (s *stomp) askForModels(f *frame.Frame, to *Subscription) {
	if s.product == Sluice {
		addHeader(f, "activemq.places", "true")
		if to.Stored {
			addHeader(f, gateway.StoredHeader, "true")
		}
	}
}

func (s *stomp) readModel(m *Message, f *frame.Frame) {
	_, sized := f.Lookup("content-length")
	place := f.Get(gateway.PlaceHeader)
	m.ID, m.Fresh = f.Get("message-id"), f.Get("redelivered") != "true"
	switch s.product {
	case ActiveMQ:
		if !sized && len(f.Body) == 0 {
			m.Fault = errBodyLeftOut
			return
		}
	case Artemis:
		place = m.ID[strings.LastIndexByte(m.ID, ',')+1:] // Since 2.33, the consumer's number comes first.
		m.ID = cmp.Or(f.Get(chosenIDHeader), place)
	case RabbitMQ: // Its message-id names the delivery.
		m.ID = f.Get(chosenIDHeader)
	}
	number, _ := strconv.ParseInt(place, 10, 64)
	m.Place = uint64(number)
	if m.Subscription.Stored && s.HasStoredForm() {
		readStored(m, f)
		return
	}
	f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool {
		return h.Name == gateway.PlaceHeader || h.Name == chosenIDHeader || h.Name == "destination-type" && s.product == Artemis
	})
	model, err := gateway.Import(f, time.Now().UnixMilli())
	if err != nil {
		m.Fault = err
		return
	}
	if s.product == RabbitMQ {
		model.Timestamp *= 1000
	}
	if kind, name, _ := dialect.ActiveMQ.Split(f.Get("destination"), dialect.Kind{}); kind.Scheme != "" {
		model.To = kind.Scheme.Address(name)
	}
	m.Model = &model
}

func (s *stomp) sendModel(m *Message, confirmed bool) (confirm Confirm, err error) {
	var request uint32
	if confirmed {
		request, confirm = s.expect()
	}
	return confirm, s.compose(func(out []byte) []byte {
		out = append(out, "SEND\n"...)
		start := len(out)
		out = message.AppendHeader(out, "destination", s.name(m.To))
		if confirmed {
			out = frame.AppendNumber(out, "receipt:", int64(request))
		}
		if m.Stored && s.HasStoredForm() {
			return s.appendStored(out, start, m.Model)
		}
		out, body := gateway.Export(s.appendOwnHeaders(out, m), m.Model)
		return append(append(append(s.version.Respell(out, start), '\n'), body...), frame.End...)
	})
}

// appendOwnHeaders appends the headers that brokers spell in different ways.
func (s *stomp) appendOwnHeaders(out []byte, m *Message) []byte {
	if m.ID != "" {
		out = message.AppendHeader(out, chosenIDHeader, m.ID)
	}
	timestamp := m.Model.Timestamp
	if routing := s.routingType(m.To); routing != "" {
		out = message.AppendHeader(out, "destination-type", routing)
	}
	if s.product == RabbitMQ {
		timestamp /= 1000
		if m.Model.Expires != 0 {
			out = frame.AppendNumber(out, "expiration:", max(m.Model.Expires-time.Now().UnixMilli(), 1))
		}
	}
	if timestamp != 0 {
		out = frame.AppendNumber(out, "timestamp:", timestamp)
	}
	return out
}
