package wire

import (
	"bytes"
	"strconv"

	"github.com/troupemq/troupe/messages"
)

// Bits of Header.Flag.
const (
	FlagResponse = 1
	// FlagOneWay asks for no response. The Go client never sets it, and discards what it does not await.
	FlagOneWay = 2
)

// Language is what a client is written in.
type Language byte

// The languages whose clients need different treatment.
const (
	Java  Language = 0
	Other Language = 7
	Go    Language = 9
)

var languageNames = [...]string{"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS"}

func (l Language) String() string {
	if int(l) >= len(languageNames) {
		l = Other
	}
	return languageNames[l]
}

func languageNamed(name []byte) Language {
	for i, known := range languageNames {
		if known == string(name) {
			return Language(i)
		}
	}
	return Other
}

// Values of Header.Version, which counts RocketMQ's releases.
const (
	Version494 = 401
	Version500 = 413
	Version533 = 479
)

// Header is the fixed part of a frame's header.
type Header struct {
	// Code is a request code or, in a response, a response code.
	Code    int32
	Version int32
	// Opaque pairs a response with its request.
	Opaque   int32
	Flag     int32
	Language Language
	// Binary selects the header's encoding. It cannot hold codes above 32,767, which are written as JSON.
	Binary bool
}

// Response returns the header of a response to h, in the same encoding.
func (h Header) Response(code int32) Header {
	return Header{Code: code, Version: Version533, Opaque: h.Opaque, Flag: FlagResponse, Binary: h.Binary}
}

// Command is a request or a response.
type Command struct {
	Header
	Remark string
	Fields Fields
	Body   []byte
}

// Clone returns a copy that shares no memory with c.
func (c *Command) Clone() *Command {
	clone := &Command{Header: c.Header, Remark: c.Remark, Body: bytes.Clone(c.Body), Fields: make(Fields, len(c.Fields))}
	for i, field := range c.Fields {
		clone.Fields[i] = Field{bytes.Clone(field.Key), bytes.Clone(field.Value)}
	}
	return clone
}

// Field is one of a header's named values, RocketMQ's extFields.
type Field struct{ Key, Value []byte }

// Fields keeps the order of the wire.
type Fields []Field

// Get returns a field's value, or nothing.
func (f Fields) Get(key string) []byte {
	for i := range f {
		if string(f[i].Key) == key {
			return f[i].Value
		}
	}
	return nil
}

// Text returns a field's value, or "".
func (f Fields) Text(key string) string { return string(f.Get(key)) }

// Int returns a field that must be a whole number.
func (f Fields) Int(key string) (int64, error) { return ParseInt(key, f.Get(key)) }

// IntOr is Int for a field that may be absent.
func (f Fields) IntOr(key string, absent int64) (int64, error) {
	if value := f.Get(key); len(value) > 0 {
		return ParseInt(key, value)
	}
	return absent, nil
}

// With appends a field.
func (f Fields) With(key, value string) Fields { return append(f, Field{[]byte(key), []byte(value)}) }

// WithInt appends a field that is a number.
func (f Fields) WithInt(key string, value int64) Fields {
	return f.With(key, strconv.FormatInt(value, 10))
}

// ParseInt reads a field's value as a whole number.
func ParseInt[K string | []byte](key K, value []byte) (int64, error) {
	number, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return 0, messages.Fail(messages.Code_CODE_BAD_REQUEST, "the field %s must be a whole number, not %.40q", string(key), string(value))
	}
	return number, nil
}
