package filter_test

import (
	"strings"
	"testing"

	"github.com/troupemq/troupe/messages"
	"github.com/troupemq/troupe/messages/filter"
)

func sql(expression string) *messages.Filter {
	return &messages.Filter{Type: messages.FilterType_FILTER_TYPE_SQL92, Expression: expression}
}

func propertiesOf(pairs ...string) (properties messages.Properties) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		properties = properties.Append(pairs[0], pairs[1])
	}
	return properties
}

var order = propertiesOf("TAGS", "paid", "region", "eu-west", "total", "120.5", "items", "3", "gift", "True",
	"name", "O'Neil", "empty", "", "big", "9007199254740993", "limit", "20")

// truthOf tells unknown from false by also trying the negation.
func truthOf(t *testing.T, expression string, properties messages.Properties) string {
	t.Helper()
	plain, err := filter.Compile(sql(expression))
	if err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	negated, err := filter.Compile(sql("NOT (" + expression + "\n)"))
	switch {
	case err != nil:
		return "too deep to negate"
	case plain.Match(properties) && negated.Match(properties):
		t.Fatalf("%s and its negation both match", expression)
	case plain.Match(properties):
		return "true"
	case negated.Match(properties):
		return "false"
	}
	return "unknown"
}

var truths = map[string][]string{
	"true": {
		"TAGS = 'paid'", "TAGS in ('new', 'paid') and items between 1 and 3", "total > 100", "total >= 120.5", "items = 3.0", "3 = items",
		"items <> -3", "items < 1e1", "items <= 3L", "total > .5", "gift = TRUE", "gift <> false", "name = 'O''Neil'", "empty = ''",
		"empty IS NOT NULL", "missing IS NULL", "big > 9007199254740992", "items < limit", "items NOT BETWEEN 4 AND 9", "items IN (1, 3)",
		"region NOT IN ('us')", "region CONTAINS 'u-w'", "region STARTSWITH 'eu'", "region NOT ENDSWITH 'east'", "TRUE", "1 = 1",
		"missing = 1 OR items = 3", "items = 1 AND items = 2 OR items = 3", "NOT items = 4", "\uFEFFitems\r\n= /* three */ 3 -- exactly",
		"a IS NULL AND b IS NULL AND c IS NULL AND d IS NULL AND e IS NULL AND f IS NULL AND g IS NULL AND h IS NULL AND items = 3",
	},
	"false": {
		"TAGS = 'PAID'", "items = '3.0'", "items > 3", "big = 9007199254740992", "tags IS NOT NULL", "missing = 1 AND items = 4",
		"items = 1 AND (items = 2 OR items = 3)", "region = TRUE", "region IN ('eu')", "FALSE", "items = limit", "region ENDSWITH 'eu'",
	},
	"unknown": {
		"missing = 1", "missing <> 'a'", "items = missing", "missing NOT IN ('a')", "missing BETWEEN 1 AND 2", "missing CONTAINS ''",
		"region > 1", "empty = 0", "missing = 1 AND items = 3", "missing = 1 OR items = 4", "missing = TRUE",
	},
}

func TestThreeValuedLogic(t *testing.T) {
	for want, expressions := range truths {
		for _, expression := range expressions {
			if got := truthOf(t, expression, order); got != want {
				t.Errorf("%s is %s, want %s", expression, got, want)
			}
		}
	}
}

func TestMistakesArePointedAt(t *testing.T) {
	for expression, want := range map[string]string{
		"a != 1":                           `at character 3 of the filter, "!= 1": write <> instead of !=`,
		"a == 1":                           `character 3 of the filter, "== 1": write =`,
		`a = "x"`:                          "single quotes",
		"a = 'é' b":                        `character 9 of the filter, "b": expected AND, OR or the end`,
		"a = 'x":                           `character 5 of the filter, "'x": this text has no closing quote`,
		"a = 1 AND":                        "at the end of the filter: expected a property",
		"(a = 1":                           "at the end of the filter: expected )",
		"a > 'x'":                          `character 5 of the filter, "'x'": only numbers`,
		"a = NULL":                         "write IS NULL",
		"a BETWEEN 5 AND 1":                `character 11 of the filter, "5 AND 1": BETWEEN takes the lower bound first`,
		"a IN (b)":                         "IN takes",
		"a LIKE 'x%'":                      `character 3 of the filter, "LIKE 'x%'": expected =`,
		"a CONTAINS 1":                     "expected text",
		"a = 1e999":                        "too large",
		"a = -b":                           "expected a number",
		"a = 1 /* b":                       "never closed",
		strings.Repeat("(", 5000):          "limit of 64",
		strings.Repeat("NOT ", 65) + "a=1": "limit of 64",
		strings.Repeat("a=1 OR ", 3000):    "the limit is 16384",
	} {
		_, err := filter.Compile(sql(expression))
		if messages.CodeOf(err) != messages.Code_CODE_BAD_FILTER || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %s", expression, err, want)
		}
	}
	if _, err := filter.Compile(sql(strings.Repeat("(", 64) + "a=1" + strings.Repeat(")", 64))); err != nil {
		t.Errorf("nesting at the limit: %v", err)
	}
}

func TestTagAndSQLFiltersCombine(t *testing.T) {
	tags, large := &messages.Filter{Expression: "new"}, sql("total > 100")
	both := filter.CompileAll(tags, large)
	for properties, want := range map[string]bool{
		string(order): true, string(propertiesOf("TAGS", "new")): true, string(propertiesOf("TAGS", "paid", "total", "1")): false,
	} {
		hash := messages.TagHash(messages.Properties(properties).Get("TAGS"))
		if got := both.MayMatch(hash) && both.Match(messages.Properties(properties)); got != want {
			t.Errorf("%q: got %v, want %v", properties, got, want)
		}
	}
	onlyTags, onlySQL := filter.CompileAll(tags), filter.CompileAll(large)
	if !both.Covers(onlyTags) || !both.Covers(onlySQL) || onlyTags.Covers(onlySQL) || onlySQL.Covers(onlyTags) || onlySQL.Covers(nil) ||
		onlySQL.Covers(filter.CompileAll(sql("total > 1"))) {
		t.Error("Covers is wrong about mixed filters")
	}
	if filter.CompileAll(large, nil) != nil {
		t.Error("a union with everything is not everything")
	}
}

func FuzzSQL(f *testing.F) {
	for _, expressions := range truths {
		for _, expression := range expressions {
			f.Add(expression, []byte(order))
		}
	}
	f.Fuzz(func(t *testing.T, expression string, properties []byte) {
		compiled, err := filter.Compile(sql(expression))
		if err != nil && messages.CodeOf(err) != messages.Code_CODE_BAD_FILTER {
			t.Fatalf("got %v, want a bad filter", err)
		}
		if compiled != nil {
			truthOf(t, expression, properties)
		}
	})
}
