package filter

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

type tokenKind int

const (
	tokenEnd tokenKind = iota
	tokenName
	// tokenSymbol is an operator, a bracket, a comma or, in upper case, a keyword.
	tokenSymbol
	tokenString
	tokenNumber
)

type token struct {
	kind tokenKind
	text string
	// at is where the token starts in the expression.
	at int
}

var (
	keywords = []string{"AND", "OR", "NOT", "BETWEEN", "IN", "IS", "NULL", "TRUE", "FALSE", "CONTAINS", "STARTSWITH", "ENDSWITH"}

	commentPattern = regexp.MustCompile(`^(?:--[^\r\n]*|(?s:/\*.*?\*/))`)
	namePattern    = regexp.MustCompile(`^[A-Za-z_$][\w$]*`)
	numberPattern  = regexp.MustCompile(`^(?:\d+[lL]|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)`)
	stringPattern  = regexp.MustCompile(`^'(?:[^']|'')*'`)
	symbolPattern  = regexp.MustCompile(`^(?:<>|<=|>=|[=<>(),+-])`)

	// hints name what people bring from other languages.
	hints = [][2]string{
		{"'", "this text has no closing quote"},
		{"/*", "this comment is never closed"},
		{`"`, "write text in single quotes"},
		{"!=", "write <> instead of !="},
		{"==", "write = instead of =="},
		{"&&", "write AND instead of &&"},
		{"||", "write OR instead of ||"},
	}
)

// tokenize ends its list with a tokenEnd.
func tokenize(source string) ([]token, error) {
	var tokens []token
	for rest := source; ; {
		rest = strings.TrimLeftFunc(rest, isBlank)
		at := len(source) - len(rest)
		if rest == "" {
			return append(tokens, token{at: at}), nil
		}
		if comment := commentPattern.FindString(rest); comment != "" {
			rest = rest[len(comment):]
			continue
		}
		next, size := firstToken(rest)
		if size == 0 {
			return nil, mistake(source, at, hintFor(rest))
		}
		next.at = at
		tokens, rest = append(tokens, next), rest[size:]
	}
}

func isBlank(c rune) bool { return unicode.IsSpace(c) || c == '\uFEFF' }

func firstToken(rest string) (first token, size int) {
	if text := namePattern.FindString(rest); text != "" {
		if upper := strings.ToUpper(text); slices.Contains(keywords, upper) {
			return token{kind: tokenSymbol, text: upper}, len(text)
		}
		return token{kind: tokenName, text: text}, len(text)
	}
	if text := numberPattern.FindString(rest); text != "" {
		return token{kind: tokenNumber, text: strings.TrimRight(text, "lL")}, len(text)
	}
	if text := stringPattern.FindString(rest); text != "" {
		return token{kind: tokenString, text: strings.ReplaceAll(text[1:len(text)-1], "''", "'")}, len(text)
	}
	if strings.HasPrefix(rest, "==") {
		return token{}, 0
	}
	text := symbolPattern.FindString(rest)
	return token{kind: tokenSymbol, text: text}, len(text)
}

func hintFor(rest string) string {
	for _, hint := range hints {
		if strings.HasPrefix(rest, hint[0]) {
			return hint[1]
		}
	}
	return "this character has no meaning in a filter"
}

// mistake says what is wrong, and where.
func mistake(source string, at int, what string) error {
	if at == len(source) {
		return bad("at the end of the filter: %s", what)
	}
	return bad("at character %d of the filter, %.24q: %s", len([]rune(source[:at]))+1, source[at:], what)
}
