package openwire

// Reply is any of the five responses.
type Reply interface {
	Command
	// RequestID returns CorrelationID, the CommandID of the command that is answered.
	RequestID() int32
}

// Response reports success.
type Response struct {
	Header
	CorrelationID int32
}

func (*Response) Type() Type { return TypeResponse }

func (m *Response) RequestID() int32 { return m.CorrelationID }

func (m *Response) fields(c *codec) {
	c.header(&m.Header)
	c.int32(&m.CorrelationID)
}

// ExceptionResponse reports failure.
type ExceptionResponse struct {
	Header
	CorrelationID int32
	Exception     *Throwable
}

func (*ExceptionResponse) Type() Type { return TypeExceptionResponse }

func (m *ExceptionResponse) RequestID() int32 { return m.CorrelationID }

func (m *ExceptionResponse) fields(c *codec) {
	c.header(&m.Header)
	c.int32(&m.CorrelationID)
	c.throwable(&m.Exception)
}

// DataResponse answers with one value.
type DataResponse struct {
	Header
	CorrelationID int32
	Data          Object
}

func (*DataResponse) Type() Type { return TypeDataResponse }

func (m *DataResponse) RequestID() int32 { return m.CorrelationID }

func (m *DataResponse) fields(c *codec) {
	c.header(&m.Header)
	c.int32(&m.CorrelationID)
	c.object(&m.Data)
}

// DataArrayResponse answers with several values. Java needs a non-nil Data for TxRecover.
type DataArrayResponse struct {
	Header
	CorrelationID int32
	Data          []Object
}

func (*DataArrayResponse) Type() Type { return TypeDataArrayResponse }

func (m *DataArrayResponse) RequestID() int32 { return m.CorrelationID }

func (m *DataArrayResponse) fields(c *codec) {
	c.header(&m.Header)
	c.int32(&m.CorrelationID)
	array(c, &m.Data, (*codec).object)
}

// IntegerResponse answers with a number.
type IntegerResponse struct {
	Header
	CorrelationID int32
	Result        int32
}

func (*IntegerResponse) Type() Type { return TypeIntegerResponse }

func (m *IntegerResponse) RequestID() int32 { return m.CorrelationID }

func (m *IntegerResponse) fields(c *codec) {
	c.header(&m.Header)
	c.int32(&m.CorrelationID)
	c.int32(&m.Result)
}
