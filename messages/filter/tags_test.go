package filter_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/filter"
)

func FuzzTags(f *testing.F) {
	for _, seed := range [][2]string{{"a || b", "b"}, {"*", "x"}, {"a|||b", "|b"}, {"||", ""}, {" a||* ", "c"}, {"a", ""}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, expression, tag string) {
		compiled, err := filter.Compile(&messages.Filter{Expression: expression})
		if err != nil && messages.CodeOf(err) != messages.Code_CODE_BAD_FILTER {
			t.Fatalf("the refusal has the code %v", messages.CodeOf(err))
		}
		if err != nil || strings.ContainsAny(tag, "\x01\x02") {
			return
		}
		want := strings.TrimSpace(expression) == "" || slices.ContainsFunc(strings.Split(expression, "||"), func(named string) bool {
			return strings.TrimSpace(named) == "*" || tag != "" && strings.TrimSpace(named) == tag
		})
		got := compiled.Match(messages.Properties{}.Append(messages.PropertyTag, tag))
		if got != want || got && !compiled.MayMatch(messages.TagHash([]byte(tag))) {
			t.Fatalf("%q selects the tag %q: %v, want %v; or the index would pass over it", expression, tag, got, want)
		}
	})
}
