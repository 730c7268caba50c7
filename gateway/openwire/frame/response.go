package frame

import "cmp"

// Response answers the command whose CommandID is its Correlation.
type Response struct {
	Header
	// Type says which of the fields below is there. Zero means ExceptionResponse if Err is set, or else PlainResponse.
	Type         Type
	Correlation  int32
	Err          *Exception      // of an ExceptionResponse
	Transactions []TransactionID // of a DataArrayResponse
	Result       int32           // of an IntegerResponse
}

func (r *Response) wireType() Type {
	if r.Err != nil {
		return ExceptionResponse
	}
	return cmp.Or(r.Type, PlainResponse)
}

func (r *Response) layout(c *coder) {
	r.Header.layout(c)
	c.int32(&r.Correlation)
	switch r.wireType() {
	case ExceptionResponse:
		c.exception(&r.Err)
	case DataResponse:
		c.unusedNested()
	case DataArrayResponse:
		if !c.flag(true) {
			return
		}
		n := c.count(len(r.Transactions))
		for i := 0; i < n && c.err == nil; i++ {
			if c.reading {
				r.Transactions = append(r.Transactions, TransactionID{})
			}
			c.transaction(&r.Transactions[i], inFull)
		}
	case IntegerResponse:
		c.int32(&r.Result)
	}
}

// Exception is a Java exception. A stack trace is passed over when read, and written empty.
type Exception struct { //nolint:errname // This is Java's word for it.
	Class   string // such as "javax.jms.JMSException"
	Message string
	Cause   *Exception // travels only if stack traces were negotiated
}

// Error is the exception as Java prints it.
func (e *Exception) Error() string {
	if e.Message == "" {
		return e.Class
	}
	return e.Class + ": " + e.Message
}

func (c *coder) exception(field **Exception) {
	if !c.flag(*field != nil) || !c.descend() {
		return
	}
	if c.reading {
		*field = new(Exception)
	}
	e := *field
	c.string(&e.Class)
	c.string(&e.Message)
	if c.StackTraces {
		for range c.count(0) {
			c.unusedString() // the class
			c.unusedString() // the method
			c.unusedString() // the file
			c.number(0, 4)   // the line
		}
		c.exception(&e.Cause)
	}
	c.depth--
}

// ConnectionError reports a failure that no Response can, such as that of an asynchronous send.
type ConnectionError struct {
	Header
	Err        *Exception
	Connection string
}

func (*ConnectionError) wireType() Type { return connectionError }

func (e *ConnectionError) layout(c *coder) {
	e.Header.layout(c)
	c.exception(&e.Err)
	c.name(&e.Connection, ConnectionID, inFull)
}
