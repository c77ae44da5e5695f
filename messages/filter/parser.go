package filter

import (
	"fmt"
	"slices"
	"strings"
)

// MaxNesting limits the brackets and NOTs around any part of an SQL92 expression.
const MaxNesting = 64

// parser reads this grammar, in which keywords have any case:
//
//	or        = and { OR and }
//	and       = not { AND not }
//	not       = NOT not | "(" or ")" | predicate
//	predicate = TRUE | FALSE | operand ( comparison operand | IS [NOT] NULL | [NOT] test )
//	test      = BETWEEN operand AND operand | IN "(" literal { "," literal } ")"
//	          | ( CONTAINS | STARTSWITH | ENDSWITH ) text
//
// After the first mistake it sees only the end of the expression, so every loop stops.
type parser struct {
	source string
	tokens []token
	slots  map[string]int
	depth  int
	err    error
}

var comparisons = map[string]orders{"=": equal, "<>": less | greater, "<": less, "<=": less | equal, ">": greater, ">=": greater | equal}

func parse(source string) (*selector, error) {
	tokens, err := tokenize(source)
	if err != nil {
		return nil, err
	}
	p := &parser{source: source, tokens: tokens, slots: map[string]int{}}
	root := p.or()
	if p.tokens[0].kind != tokenEnd {
		p.fail(p.tokens[0].at, "expected AND, OR or the end")
	}
	return &selector{source: strings.TrimSpace(source), root: root, slots: p.slots}, p.err
}

func (p *parser) fail(at int, what string) {
	if p.err == nil {
		p.err, p.tokens = mistake(p.source, at, what), p.tokens[len(p.tokens)-1:]
	}
}

func (p *parser) take() token {
	next := p.tokens[0]
	if next.kind != tokenEnd {
		p.tokens = p.tokens[1:]
	}
	return next
}

func (p *parser) accept(symbol string) bool {
	found := p.tokens[0].kind == tokenSymbol && p.tokens[0].text == symbol
	if found {
		p.take()
	}
	return found
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.fail(p.tokens[0].at, "expected "+symbol)
	}
}

func (p *parser) or() condition  { return p.joined("OR", opOr, p.and) }
func (p *parser) and() condition { return p.joined("AND", opAnd, p.not) }

func (p *parser) joined(keyword string, op operator, part func() condition) condition {
	parts := []condition{part()}
	for p.accept(keyword) {
		parts = append(parts, part())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return condition{op: op, parts: parts}
}

func (p *parser) not() condition {
	if p.depth > MaxNesting {
		p.fail(p.tokens[0].at, fmt.Sprintf("this is nested deeper than the limit of %d", MaxNesting))
	}
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.accept("NOT"):
		return negated(true, p.not())
	case p.accept("("):
		inner := p.or()
		p.expect(")")
		return inner
	}
	return p.predicate()
}

func negated(negate bool, inner condition) condition {
	if negate {
		return condition{op: opNot, parts: []condition{inner}}
	}
	return inner
}

func (p *parser) predicate() condition {
	left := p.operand()
	if next := p.tokens[0]; next.kind == tokenSymbol && comparisons[next.text] != 0 {
		p.take()
		return p.compare(left, comparisons[next.text], p.operand())
	}
	switch {
	case p.accept("IS"):
		negate := p.accept("NOT")
		p.expect("NULL")
		return negated(negate, condition{op: opIsNull, left: left})
	case left.kind == kindBoolean:
		return p.compare(left, equal, operand{kind: kindBoolean, text: []byte("TRUE")})
	}
	negate := p.accept("NOT")
	return negated(negate, p.test(left))
}

func (p *parser) test(left operand) condition {
	switch {
	case p.accept("BETWEEN"):
		return p.between(left)
	case p.accept("IN"):
		return p.in(left)
	case p.accept("CONTAINS"):
		return p.search(opContains, left)
	case p.accept("STARTSWITH"):
		return p.search(opStartsWith, left)
	case p.accept("ENDSWITH"):
		return p.search(opEndsWith, left)
	}
	p.fail(p.tokens[0].at, "expected =, <>, <, <=, >, >=, BETWEEN, IN, IS, CONTAINS, STARTSWITH or ENDSWITH")
	return condition{}
}

func (p *parser) compare(left operand, wanted orders, right operand) condition {
	for _, side := range [...]operand{left, right} {
		if wanted.ranks() && (side.kind == kindText || side.kind == kindBoolean) {
			p.fail(side.at, "only numbers are smaller or larger; text takes =, <> or IN")
		}
	}
	return condition{op: opCompare, left: left, right: right, wanted: wanted}
}

func (p *parser) between(value operand) condition {
	low := p.operand()
	p.expect("AND")
	high := p.operand()
	if low.kind == kindNumber && high.kind == kindNumber && low.number.compare(high.number) > 0 {
		p.fail(low.at, "BETWEEN takes the lower bound first")
	}
	return condition{op: opAnd, parts: []condition{p.compare(value, greater|equal, low), p.compare(value, less|equal, high)}}
}

func (p *parser) in(value operand) condition {
	texts := condition{op: opIn, left: value, set: map[string]bool{}}
	var others []condition
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		if member := p.operand(); member.kind == kindText {
			texts.set[string(member.text)] = true
		} else if member.kind == kindProperty {
			p.fail(member.at, "IN takes numbers, or text in single quotes")
		} else {
			others = append(others, p.compare(value, equal, member))
		}
	}
	p.expect(")")
	return condition{op: opOr, parts: slices.Insert(others, 0, texts)}
}

func (p *parser) search(op operator, value operand) condition {
	part := p.operand()
	if part.kind != kindText {
		p.fail(part.at, "expected text in single quotes")
	}
	return condition{op: op, left: value, right: part}
}

func (p *parser) operand() operand {
	at, sign := p.tokens[0].at, ""
	if p.accept("-") {
		sign = "-"
	} else if p.accept("+") {
		sign = "+"
	}
	switch next := p.take(); {
	case next.kind == tokenNumber:
		text := []byte(sign + next.text)
		value, ok := parseNumber(text)
		if !ok {
			p.fail(at, "this number is too large")
		}
		return operand{kind: kindNumber, text: text, number: value, at: at}
	case sign != "":
		p.fail(next.at, "expected a number")
	case next.kind == tokenString:
		return operand{kind: kindText, text: append([]byte{}, next.text...), at: at}
	case next.kind == tokenName:
		if _, known := p.slots[next.text]; !known {
			p.slots[next.text] = len(p.slots)
		}
		return operand{kind: kindProperty, slot: p.slots[next.text], at: at}
	case next.text == "TRUE" || next.text == "FALSE":
		return operand{kind: kindBoolean, text: []byte(next.text), at: at}
	case next.text == "NULL":
		p.fail(at, "nothing equals NULL; write IS NULL or IS NOT NULL")
	default:
		p.fail(at, "expected a property, a number, or text in single quotes")
	}
	return operand{at: at}
}
