package message

// The AMQP half of the property view is still to be written.

func (m *Message) amqpProperty(string) Scalar               { return Scalar{} }
func (m *Message) amqpProperties(func(string, Scalar) bool) {}
func (m *Message) amqpField(Field) Scalar                   { return Scalar{} }
func (m *Message) amqpMessageID() Scalar                    { return Scalar{} }
