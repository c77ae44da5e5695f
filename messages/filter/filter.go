// Package filter selects messages by their tag or their properties. A compiled filter is safe to share.
package filter

import (
	"slices"
	"strings"

	"github.com/troupemq/troupe/messages"
)

// MaxLength limits an expression.
const MaxLength = 16 << 10

// Filter selects the messages that have one of its tags or meet one of its SQL92 expressions. The nil
// filter selects everything.
type Filter struct {
	tags      []string
	hashes    []uint32
	selectors []*selector
}

// Compile parses an expression: SQL92, or for tags `*` or tags joined by `||`.
func Compile(source *messages.Filter) (*Filter, error) {
	expression := strings.TrimSpace(source.GetExpression())
	switch {
	case len(source.GetExpression()) > MaxLength:
		return nil, bad("the filter has %d bytes; the limit is %d", len(source.GetExpression()), MaxLength)
	case expression == "" || expression == "*":
		return nil, nil
	case source.GetType() == messages.FilterType_FILTER_TYPE_SQL92:
		parsed, err := parse(source.GetExpression())
		if err != nil {
			return nil, err
		}
		return &Filter{selectors: []*selector{parsed}}, nil
	case source.GetType() != messages.FilterType_FILTER_TYPE_TAGS:
		return nil, bad("the filter type %v is not supported", source.GetType())
	}
	filter := &Filter{}
	for tag := range strings.SplitSeq(expression, "||") {
		switch tag = strings.TrimSpace(tag); tag {
		case "*":
			return nil, nil
		case "":
		default:
			filter.tags = append(filter.tags, tag)
			filter.hashes = append(filter.hashes, messages.TagHash([]byte(tag)))
		}
	}
	if len(filter.tags) == 0 {
		return nil, bad("the filter %q names no tag; write * or tags joined by ||", expression)
	}
	return filter, nil
}

func bad(format string, args ...any) error {
	return messages.Fail(messages.Code_CODE_BAD_FILTER, format, args...)
}

// CompileAll selects what any of the expressions does. They were checked when they were subscribed
// with; one that no longer compiles selects everything, which skips nothing.
func CompileAll(sources ...*messages.Filter) *Filter {
	var all *Filter
	for i, source := range sources {
		if next, _ := Compile(source); i == 0 {
			all = next
		} else {
			all = Union(all, next)
		}
	}
	return all
}

// Union selects what either filter selects.
func Union(a, b *Filter) *Filter {
	switch {
	case a.Covers(b):
		return a
	case b.Covers(a):
		return b
	}
	return &Filter{tags: slices.Concat(a.tags, b.tags), hashes: slices.Concat(a.hashes, b.hashes), selectors: slices.Concat(a.selectors, b.selectors)}
}

// Covers reports whether f is sure to select everything that other does.
func (f *Filter) Covers(other *Filter) bool {
	if f == nil || other == nil {
		return f == nil
	}
	return !slices.ContainsFunc(other.tags, func(tag string) bool { return !slices.Contains(f.tags, tag) }) &&
		!slices.ContainsFunc(other.selectors, f.lacks)
}

func (f *Filter) lacks(wanted *selector) bool {
	return !slices.ContainsFunc(f.selectors, func(own *selector) bool { return own.source == wanted.source })
}

// MayMatch rules messages out by their tag hash, without reading them.
func (f *Filter) MayMatch(hash uint32) bool {
	return f == nil || len(f.selectors) > 0 || slices.Contains(f.hashes, hash)
}

// Match reports whether the filter selects a message with these properties.
func (f *Filter) Match(properties messages.Properties) bool {
	if f == nil || len(f.tags) > 0 && slices.Contains(f.tags, string(properties.Get(messages.PropertyTag))) {
		return true
	}
	return slices.ContainsFunc(f.selectors, func(s *selector) bool { return s.match(properties) })
}
