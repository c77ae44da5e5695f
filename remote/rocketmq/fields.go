package rocketmq

import (
	"strings"

	"github.com/troupemq/troupe/remote/rocketmq/wire"
)

// text makes a field fit for a protobuf string.
func text(value []byte) string { return strings.ToValidUTF8(string(value), "?") }

// numbers reads a command's numeric fields, and remembers the first that is wrong.
type numbers struct {
	fields wire.Fields
	err    error
}

func (n *numbers) required(key string) int64 {
	value, err := n.fields.Int(key)
	return n.note(value, err)
}

func (n *numbers) optional(key string, absent int64) int64 {
	value, err := n.fields.IntOr(key, absent)
	return n.note(value, err)
}

func (n *numbers) note(value int64, err error) int64 {
	if n.err == nil {
		n.err = err
	}
	return value
}
