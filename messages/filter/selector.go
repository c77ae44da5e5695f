package filter

import (
	"bytes"
	"cmp"
	"math"
	"strconv"

	"github.com/troupemq/troupe/messages"
)

// selector is a compiled SQL92 expression.
type selector struct {
	source string
	root   condition
	// slots numbers the properties that it names, so that one pass over a message finds them all.
	slots map[string]int
}

func (s *selector) match(properties messages.Properties) bool {
	var few [8][]byte
	values := few[:]
	if len(s.slots) > len(few) {
		values = make([][]byte, len(s.slots))
	}
	for name, value := range properties.All() {
		if slot, named := s.slots[string(name)]; named && values[slot] == nil {
			values[slot] = value
		}
	}
	return s.root.evaluate(values) == yes
}

// truth is ordered so that AND is the minimum, OR the maximum and NOT the negative.
type truth int8

const no, unknown, yes truth = -1, 0, 1

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

type operator int

const (
	opCompare operator = iota
	opAnd
	opOr
	opNot
	opIsNull
	opIn
	opContains
	opStartsWith
	opEndsWith
)

// orders is a set of the ways in which one value can compare with another.
type orders uint8

const (
	less orders = 1 << iota
	equal
	greater
)

// ranks reports whether the set tells smaller from larger.
func (o orders) ranks() bool { return (o&less == 0) != (o&greater == 0) }

// has takes -1, 0 or 1.
func (o orders) has(comparison int) truth { return truthOf(o&(less<<(comparison+1)) != 0) }

type condition struct {
	op          operator
	parts       []condition
	left, right operand
	wanted      orders
	set         map[string]bool
}

type operandKind int

const (
	kindProperty operandKind = iota
	kindText
	kindNumber
	kindBoolean
)

type operand struct {
	kind   operandKind
	slot   int
	text   []byte
	number number
	at     int
}

// value is nil for a property that the message lacks.
func (o *operand) value(values [][]byte) []byte {
	if o.kind == kindProperty {
		return values[o.slot]
	}
	return o.text
}

func (o *operand) asNumber(text []byte) (number, bool) {
	if o.kind == kindNumber {
		return o.number, true
	}
	return parseNumber(text)
}

func (c *condition) evaluate(values [][]byte) truth {
	switch c.op {
	case opAnd:
		all := yes
		for i := 0; i < len(c.parts) && all != no; i++ {
			all = min(all, c.parts[i].evaluate(values))
		}
		return all
	case opOr:
		some := no
		for i := 0; i < len(c.parts) && some != yes; i++ {
			some = max(some, c.parts[i].evaluate(values))
		}
		return some
	case opNot:
		return -c.parts[0].evaluate(values)
	default:
		return c.test(c.left.value(values), values)
	}
}

func (c *condition) test(left []byte, values [][]byte) truth {
	if c.op == opIsNull {
		return truthOf(left == nil)
	}
	if left == nil {
		return unknown
	}
	switch c.op {
	case opIn:
		return truthOf(c.set[string(left)])
	case opContains:
		return truthOf(bytes.Contains(left, c.right.text))
	case opStartsWith:
		return truthOf(bytes.HasPrefix(left, c.right.text))
	case opEndsWith:
		return truthOf(bytes.HasSuffix(left, c.right.text))
	default:
		return c.compare(left, c.right.value(values))
	}
}

// compare reads a property as whatever it is compared with. One that is no number makes a comparison
// of numbers unknown.
func (c *condition) compare(left, right []byte) truth {
	switch {
	case right == nil:
		return unknown
	case c.left.kind == kindBoolean || c.right.kind == kindBoolean:
		return truthOf((isTrue(left) == isTrue(right)) == (c.wanted == equal))
	case c.left.kind != kindNumber && c.right.kind != kindNumber && !c.wanted.ranks():
		return c.wanted.has(bytes.Compare(left, right))
	}
	a, aOK := c.left.asNumber(left)
	b, bOK := c.right.asNumber(right)
	if !aOK || !bOK {
		return unknown
	}
	return c.wanted.has(a.compare(b))
}

func isTrue(text []byte) bool { return bytes.EqualFold(text, []byte("true")) }

// number keeps whole numbers exact, which a float does not beyond 2^53.
type number struct {
	whole   int64
	real    float64
	isWhole bool
}

// maxNumberSize is more than any float needs, and keeps a long property from being parsed again and again.
const maxNumberSize = 400

func parseNumber(text []byte) (number, bool) {
	if text = bytes.TrimSpace(text); len(text) > maxNumberSize || bytes.ContainsAny(text, "xX_") {
		return number{}, false
	}
	if !bytes.ContainsAny(text, ".eE") {
		if whole, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return number{whole: whole, real: float64(whole), isWhole: true}, true
		}
	}
	value, err := strconv.ParseFloat(string(text), 64)
	return number{real: value}, err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
}

func (n number) compare(other number) int {
	if n.isWhole && other.isWhole {
		return cmp.Compare(n.whole, other.whole)
	}
	return cmp.Compare(n.real, other.real)
}
