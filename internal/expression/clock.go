package expression

import (
	"cmp"
	"regexp"
	"strconv"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"

	"waldex/internal/model"
)

// Clock is what the Inputs of a Timed program must also be. An expression never learns
// the time, only whether a moment has come. So its outcome can change only at one of the
// moments that it asked about in vain.
type Clock interface {
	Reached(model.Moment) bool
}

const (
	noClockHere = "now() cannot be used here, in a join, a when or an aggregate. Use it in the where of a list, or in a computed field, as in:\n" +
		"    embed: {offers: {where: ends_at > now(), pluck: id}}\n    computed: {open_offers: len(offers)}"
	onlyCompare = "now() may only be compared with a time by <, <=, > or >=, since the document is written again when that time passes. " +
		"Index the time itself, or write as in:\n" + `    created_at > now() - duration("720h")`
	onlyBesideNow = "duration() may only be added to or taken from a side of a comparison with now(), as in:\n" +
		`    created_at + duration("720h") > now()`
	addsTimes = "+ would join the texts of these times, not add them. Store the sum in a column, or add a fixed length as in:\n" +
		`    created_at + duration("720h") > now()`
)

func (t *SQLType) temporal() bool { return t.IsTime() || t.is("interval", "time", "timetz") }

var instant = Named(string(timestampTZRule))

// called gives the arguments of a call of the named function.
func called(node ast.Node, name string) (args []ast.Node, is bool) {
	if call, is := node.(*ast.BuiltinNode); is && call.Name == name {
		return call.Arguments, true
	}
	return nil, false
}

// unshifted takes the durations from a sum. It leaves them unread unless shift is given.
func unshifted(node ast.Node, shift *span) ast.Node {
	sum, is := node.(*ast.BinaryNode)
	if !is || sum.Operator != "+" && sum.Operator != "-" {
		return node
	}
	rest, length := sum.Left, sum.Right
	if _, first := called(rest, "duration"); first && sum.Operator == "+" {
		rest, length = length, rest
	}
	args, is := called(length, "duration")
	if !is {
		return node
	}
	if shift != nil {
		micros := readDuration(length.Location(), args)
		if sum.Operator == "-" {
			micros = -micros
		}
		*shift = span{shift.days, shift.micros + micros}.normal()
	}
	return unshifted(rest, shift)
}

var inDays = regexp.MustCompile(`^(\d{1,5}) ?d(ays?)?$`)

func readDuration(at file.Location, args []ast.Node) (micros int64) {
	var text string
	if len(args) == 1 {
		if literal, is := args[0].(*ast.StringNode); is {
			text = literal.Value
		}
	}
	length, err := time.ParseDuration(text)
	if err != nil {
		days := 30
		if parts := inDays.FindStringSubmatch(text); parts != nil {
			days, _ = strconv.Atoi(parts[1]) // The pattern has found digits.
		}
		fail(at, `duration() takes a literal with the units h, m, s or ms; for %d days write duration("%dh")`, days, 24*days)
	}
	return length.Microseconds()
}

func isNow(node ast.Node) bool {
	args, is := called(unshifted(node, nil), "now")
	return is && len(args) == 0
}

// timed compiles an ordering that has now() on one side.
func (c *compiler) timed(n *ast.BinaryNode) (t term, is bool) {
	op, clock, other := n.Operator, n.Left, n.Right
	if op != "<" && op != "<=" && op != ">" && op != ">=" || !c.clock || isNow(clock) == isNow(other) {
		return t, false
	}
	// later is whether it holds once now() is past the time.
	later := op[0] == '>'
	if isNow(other) {
		clock, other, later = other, clock, !later
	}
	var ahead, shift span
	unshifted(clock, &ahead)
	moment := c.compile(unshifted(other, &shift))
	shift = span{shift.days - ahead.days, shift.micros - ahead.micros}
	// At the time itself, now() > time is still false and now() <= time is still true.
	if inclusive := len(op) == 2; inclusive != later {
		shift.micros++
	}
	switch {
	case moment.literals != nil:
		moment = moment.as(facing(moment.at, moment.Type, instant))
	case moment.open() || moment.SQL.IsTime():
	case c.objection != nil && c.objection.Message == addsTimes:
		fail(moment.at, addsTimes)
	default:
		fail(moment.at, "now() can be compared with a date, a timestamp or a timestamptz, not with %v. If that is text that holds a time, write as in:\n"+
			"    fromJSON(toJSON(ends_on)) > now()", moment.Type)
	}
	c.usesClock = true
	return term{Type: Bool, run: func(m *machine) any {
		value := moment.eval(m)
		m.at = n.Location()
		return value != nil && m.reached(m.readTime(value), shift) == later
	}}, true
}

// readTime takes a string from inside JSON for a timestamptz.
func (m *machine) readTime(value any) span {
	m.read(value)
	of := cmp.Or(sqlTypeOf(value), instant.SQL)
	if of.is(lostRule) || of.IsText() {
		of = instant.SQL
	}
	if kindOf(value) != StringKind || !of.IsTime() {
		m.fail("now() can be compared only with a time, not with %.60s", m.toJSON(value))
	}
	at, valid := readMoment(written(value), of.Rule)
	if !valid {
		m.fail("%s", of.mismatch(written(value)))
	}
	return at
}

// farDays is further from 1970 than any clock gets, and fits a Moment with all shifts.
const farDays = 10_000_000

func (m *machine) reached(at, shift span) bool {
	days := min(max(at.days, -farDays), farDays)
	if days != at.days {
		return days < 0
	}
	days = min(max(days+shift.days, -farDays), farDays)
	moment := model.Moment(days*day + at.micros + shift.micros)
	return moment <= 0 || m.inputs.(Clock).Reached(moment)
}
