package messages

// NewInternal wraps a request that only the broker's own actors may make.
func NewInternal(broker uint32, internal *Internal) *Request {
	return &Request{Broker: broker, Body: &Request_Internal{Internal: internal}}
}

// Unsupported is the failure for a request that its receiver does not know.
func Unsupported(request *Request) *Failure {
	return Fail(Code_CODE_UNSUPPORTED, "this broker does not support the request (%T)", request.Body)
}
