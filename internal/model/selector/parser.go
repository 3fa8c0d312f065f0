package selector

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// parser has a method for each level of precedence, from the loosest to the tightest:
//
//	OR
//	AND
//	=  <>  IS [NOT] NULL
//	<  <=  >  >=  [NOT] LIKE  [NOT] BETWEEN  [NOT] IN
//	+  -
//	*  /  %
//	unary +  -  NOT
//
// The methods return a node even after an error, so only the end result needs checking.
type parser struct {
	lexer
	convert bool
	nesting int
	chained int
	scans   int
}

// operand is a node and where its text starts.
type operand struct {
	node   node
	offset int
}

func (p *parser) selector() node {
	root := p.or()
	if p.tok.kind != tokenEnd {
		p.expected("an operator or the end")
	}
	return p.condition(root)
}

func (p *parser) or() operand  { return p.junction("OR", true, p.and) }
func (p *parser) and() operand { return p.junction("AND", false, p.equality) }

func (p *parser) junction(keyword string, decisive bool, term func() operand) operand {
	first := term()
	if !p.at(keyword) {
		return first
	}
	terms := []node{p.condition(first)}
	for p.accept(keyword) {
		terms = append(terms, p.condition(term()))
	}
	return operand{&junction{decisive: decisive, terms: terms}, first.offset}
}

func (p *parser) equality() operand {
	left := p.comparison()
	for links := 0; p.at("=", "<>", "IS"); links++ {
		p.countLink(links)
		if op := p.next().text; op == "IS" {
			negated := p.accept("NOT")
			p.expect("NULL")
			left.node = negateIf(negated, &isNull{left.node})
		} else {
			left.node = negateIf(op == "<>", p.equal(left, p.comparison()))
		}
	}
	return left
}

func (p *parser) equal(left, right operand) node {
	for _, side := range []operand{left, right} {
		if c, ok := side.node.(*constant); ok && isUnknown(c.value) {
			p.fail(side.offset, "NULL cannot be compared: write IS NULL or IS NOT NULL")
		}
	}
	switch r := right.node.(type) {
	case *constant:
		if l, ok := left.node.(*constant); ok && isCondition(l) && !isCondition(r) {
			p.fail(right.offset, "TRUE and FALSE cannot be compared with a string or a number")
		}
	case *field:
		if l, ok := left.node.(*field); ok && r.quoted && !l.quoted {
			p.fail(right.offset, "double quotes mark a name: put text in single quotes, or quote both names")
		}
	}
	return p.compared(&equal{left: left.node, right: right.node, convert: p.convert}, left, right.node)
}

var relations = map[string]order{"<": less, "<=": less | same, ">": greater, ">=": greater | same}

func (p *parser) comparison() operand {
	left := p.sum()
	for links := 0; p.at("<", "<=", ">", ">=", "NOT", "LIKE", "BETWEEN", "IN"); links++ {
		p.countLink(links)
		switch negated := p.accept("NOT"); {
		case p.accept("LIKE"):
			left.node = negateIf(negated, p.like(left))
		case p.accept("IN"):
			left.node = negateIf(negated, p.in(left))
		case p.accept("BETWEEN"):
			left.node = p.between(left, negated)
		case negated:
			p.expected("LIKE, BETWEEN or IN")
		default:
			want := relations[p.next().text]
			n := &relation{left: p.ordered(left), right: p.ordered(p.sum()), want: want, convert: p.convert}
			left.node = p.compared(n, left, n.right)
		}
	}
	return left
}

// countLink bounds chains like a = b = c, which deepen the tree without nesting.
func (p *parser) countLink(earlierLinks int) {
	if earlierLinks > 0 {
		if p.chained++; p.chained > maxChained {
			p.fail(p.tok.offset, "more comparisons are chained to one another than the limit of %d", maxChained)
		}
	}
}

// scan marks a term whose cost grows with the length of a message's values, and limits the number of those. The cost of any
// other term depends only on the term's own length.
func (p *parser) scan(term node, offset int) node {
	if p.scans++; p.scans > maxScans {
		p.fail(offset, "more terms read the whole of a value, as LIKE '%%x%%' and a = b do, than the limit of %d: "+
			"have the sender set a property that = or IN can test", maxScans)
	}
	return &scan{term}
}

// compared returns a term that compares two operands, as a scan if both may be long.
func (p *parser) compared(term node, left operand, right node) node {
	if !p.comparesQuickly(left.node) && !p.comparesQuickly(right) {
		return p.scan(term, left.offset)
	}
	return term
}

// comparesQuickly reports whether comparing with n costs little however long the other side is.
func (p *parser) comparesQuickly(n node) bool {
	switch n := n.(type) {
	case *minus:
		return p.comparesQuickly(n.value)
	case *constant:
		return !p.convert || widthOf(n.value) < widthFloat
	default:
		return isCondition(n)
	}
}

func (p *parser) between(left operand, negated bool) node {
	n := &between{value: p.ordered(left), low: p.ordered(p.sum()), outside: negated, convert: p.convert}
	p.expect("AND")
	n.high = p.ordered(p.sum())
	return p.compared(p.compared(n, left, n.low), left, n.high)
}

func (p *parser) like(left operand) node {
	source := p.stringLiteral("a pattern in single quotes")
	escape := noEscape
	if p.accept("ESCAPE") {
		tok := p.stringLiteral("an escape character in single quotes")
		if utf8.RuneCountInString(tok.text) != 1 {
			p.fail(tok.offset, "ESCAPE takes exactly one character")
		}
		escape, _ = utf8.DecodeRuneInString(tok.text)
	}
	compiled, err := compilePattern(source.text, escape)
	if err != nil {
		p.fail(source.offset, "%v", err)
	}
	n := &like{value: left.node, pattern: compiled}
	if len(compiled.middle) > 0 {
		return p.scan(n, left.offset)
	}
	return n
}

func (p *parser) in(left operand) node {
	if _, ok := left.node.(*field); !ok {
		p.fail(left.offset, "IN needs the name of a property or header on its left")
	}
	n := &in{value: left.node, set: map[string]struct{}{}}
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		text := p.stringLiteral("a string in single quotes, which is all that IN takes").text
		n.set[text], n.longest = struct{}{}, max(n.longest, len(text))
	}
	p.expect(")")
	return n
}

func (p *parser) sum() operand     { return p.arithmetic(p.product, "+", "-") }
func (p *parser) product() operand { return p.arithmetic(p.unary, "*", "/", "%") }

func (p *parser) arithmetic(term func() operand, ops ...string) operand {
	first := term()
	var steps []step
	for p.at(ops...) {
		op := p.next().text[0]
		steps = append(steps, step{op: op, operand: term().node})
	}
	if steps == nil {
		return first
	}
	return operand{&arithmetic{first: first.node, steps: steps}, first.offset}
}

func (p *parser) unary() operand {
	offset := p.tok.offset
	if !p.at("+", "-", "NOT", "(") {
		return operand{p.primary(), offset}
	}
	p.nesting++
	defer func() { p.nesting-- }()
	if p.nesting > maxNesting {
		p.fail(offset, "nesting is deeper than the limit of %d", maxNesting)
		return operand{&constant{}, offset}
	}
	switch p.next().text {
	case "+":
		return operand{p.unary().node, offset}
	case "-":
		if p.tok.kind == tokenInteger && strings.TrimRight(p.tok.text, "lL") == "9223372036854775808" {
			p.next() // the digits of MinInt64 overflow a long, and negating it gives MinInt64 again
			return operand{&minus{&constant{primitive.Long(math.MinInt64)}}, offset}
		}
		return operand{&minus{p.unary().node}, offset}
	case "NOT":
		return operand{&not{p.condition(p.unary())}, offset}
	default:
		inner := p.or()
		p.expect(")")
		return operand{inner.node, offset}
	}
}

func (p *parser) primary() node {
	switch tok := p.tok; {
	case tok.kind == tokenName || tok.kind == tokenQuotedName:
		p.next()
		if p.at("(") {
			p.fail(tok.offset, "the function %v is not supported", tok)
		}
		return &field{name: tok.text, quoted: tok.kind == tokenQuotedName}
	case tok.kind == tokenString:
		return &constant{primitive.String(p.next().text)}
	case tok.kind == tokenInteger:
		return &constant{p.integer(p.next())}
	case tok.kind == tokenFloat:
		kind := primitive.KindDouble
		if strings.ContainsAny(p.next().text, "fF") {
			kind = primitive.KindFloat
		}
		return &constant{parseFloat(tok.text, kind)}
	case p.accept("TRUE"), p.accept("FALSE"):
		return &constant{primitive.Bool(tok.text == "TRUE")}
	case p.accept("NULL"):
	case p.at("XPATH", "XQUERY"):
		p.fail(tok.offset, "%s is not supported: select on a property instead of the body", tok.text)
	default:
		p.expected("a name or a value")
	}
	return &constant{}
}

func (p *parser) integer(tok token) primitive.Value {
	n, err := strconv.ParseInt(strings.TrimRight(tok.text, "lL"), 0, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		p.fail(tok.offset, "the integer %v does not fit in 64 bits", tok)
	case err != nil:
		p.fail(tok.offset, "%v starts with 0, so it is octal and cannot hold 8 or 9", tok)
	case n <= math.MaxInt32:
		return primitive.Int(int32(n))
	}
	return primitive.Long(n)
}

// condition returns o as something that is true, false or unknown.
func (p *parser) condition(o operand) node {
	if f, ok := o.node.(*field); ok {
		return &boolField{f}
	}
	if !isCondition(o.node) {
		p.fail(o.offset, "expected a condition, found a value that is never true or false")
	}
	return o.node
}

// ordered returns o as one side of <, >, BETWEEN and their like.
func (p *parser) ordered(o operand) node {
	if _, ok := o.node.(*not); ok {
		p.fail(o.offset, "a condition has no order: to negate a comparison, write NOT (a > b)")
	}
	if c, ok := o.node.(*constant); isCondition(o.node) || ok && !isNumber(c.value) {
		p.fail(o.offset, "only numbers have an order: compare strings and booleans with = or <>")
	}
	return o.node
}

func isCondition(n node) bool {
	switch n := n.(type) {
	case *field, *minus, *arithmetic:
		return false
	case *constant:
		return n.value.Kind() == primitive.KindBool || isUnknown(n.value)
	default:
		return true
	}
}

func negateIf(negated bool, n node) node {
	if negated {
		return &not{n}
	}
	return n
}

func (p *parser) at(symbols ...string) bool {
	return p.tok.kind == tokenSymbol && slices.Contains(symbols, p.tok.text)
}

func (p *parser) accept(symbol string) bool {
	if !p.at(symbol) {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.expected(strconv.Quote(symbol))
	}
}

func (p *parser) stringLiteral(what string) token {
	if p.tok.kind != tokenString {
		p.expected(what)
	}
	return p.next()
}

func (p *parser) expected(what string) {
	p.fail(p.tok.offset, "expected %s, found %v", what, p.tok)
}
