package messages

// NewInternal wraps a request that only the broker's own actors may make.
func NewInternal(broker uint32, internal *Internal) *Request {
	return &Request{Broker: broker, Body: &Request_Internal{Internal: internal}}
}
