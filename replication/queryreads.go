package replication

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// mostSelects bounds the work on views that each use the next one several times.
const mostSelects = 10_000

// examination is what a query reads, and what that was learnt from.
type examination struct {
	reads                plan.Reads
	relations, functions []model.OID
	namesakes            string
}

// examine finds what sql reads, unless the last examination still holds. The
// transaction must be a repeatable read, so that no change goes unseen by both.
func examine(ctx context.Context, conn *pgconn.PgConn, sql string, last *examination) (*examination, error) {
	if last != nil {
		now, err := namesakes(ctx, conn, last.relations, last.functions)
		if err != nil || now == last.namesakes {
			return last, err
		}
	}
	printed, err := parseTree(ctx, conn, sql)
	if err != nil {
		return nil, err
	}
	e := &examiner{
		ctx: ctx, conn: conn, mentionsNow: quotedNow.MatchString(sql),
		relations: map[model.OID]*readRelation{}, functions: map[model.OID]*calledFunction{}, equalities: map[model.OID]*bool{},
	}
	query := e.parse(printed)
	top := e.query(query, nil, origin{})
	for i := range query.list("targetList") {
		e.reads.Results = append(e.reads.Results, e.result(top, i+1, restricted))
	}
	if e.err != nil {
		return nil, e.err
	}
	if e.bodies != nil {
		e.reads.Digest = digest(e.bodies)
	}
	found := &examination{reads: e.reads, relations: slices.Sorted(maps.Keys(e.relations)), functions: slices.Sorted(maps.Keys(e.functions))}
	found.namesakes, err = namesakes(ctx, conn, found.relations, found.functions)
	return found, err
}

// examiner walks a parsed query, and the views and functions that it leads to.
type examiner struct {
	ctx  context.Context
	conn *pgconn.PgConn
	// err is the first failure of a look-up.
	err        error
	relations  map[model.OID]*readRelation
	functions  map[model.OID]*calledFunction
	equalities map[model.OID]*bool

	// mentionsNow is set if the SQL has a string such as 'now'.
	mentionsNow bool
	// entered has the views and functions that the walk is inside of.
	entered []string
	selects int
	// bodies has the text of the user's views and functions.
	bodies []string
	reads  plan.Reads
}

// origin is the text that a SELECT stands in: the query's own, a view's or a function's.
type origin struct {
	// name is empty for the query's own.
	name string
	view model.OID
	// A function's arguments are expressions of its caller.
	arguments []*node
	caller    *scope
}

// scope is one use of one SELECT.
type scope struct {
	origin
	query *node
	outer *scope
	// entries are those of its range table.
	entries  []*entry
	sublinks map[*node]*scope
}

// entry is an item of a FROM list: a use of a table, a SELECT, or something else.
type entry struct {
	*node
	table *readRelation
	use   int
	inner *scope
}

func (s *scope) up(levels int) *scope {
	for ; levels > 0 && s != nil; levels-- {
		s = s.outer
	}
	return s
}

func (e *examiner) unknown(from origin, format string, args ...any) {
	what := fmt.Sprintf(format, args...)
	if from.name != "" {
		what += " (in " + from.name + ")"
	}
	if !slices.Contains(e.reads.Unknown, what) {
		e.reads.Unknown = append(e.reads.Unknown, what)
	}
}

func (e *examiner) parse(text string) *node {
	tree, err := parseNodeTree(text)
	if err != nil {
		e.unknown(origin{}, "cannot be examined, since %v", err)
	}
	return tree
}

// enter walks the body of a view or a function, unless that has led to itself.
func (e *examiner) enter(body string, walk func(tree *node)) {
	if slices.Contains(e.entered, body) {
		return
	}
	e.entered = append(e.entered, body)
	walk(e.parse(body))
	e.entered = e.entered[:len(e.entered)-1]
}

func (e *examiner) dependOn(body string) {
	if !slices.Contains(e.bodies, body) {
		e.bodies = append(e.bodies, body)
	}
}

func (e *examiner) query(query *node, outer *scope, from origin) *scope {
	s := &scope{origin: from, query: query, outer: outer, sublinks: map[*node]*scope{}}
	e.selects++
	if e.selects > mostSelects {
		e.unknown(origin{}, "has too many subqueries to be examined")
		return s
	}
	for _, item := range query.list("rtable") {
		s.entries = append(s.entries, e.entry(item, s))
	}
	// A WITH query is walked where it is used.
	e.visitFields(query, s, "rtable", "cteList")
	e.restrictJoin(query.get("jointree"), s)
	return s
}

func (e *examiner) entry(item *node, s *scope) *entry {
	found := &entry{node: item}
	oid := model.OID(item.number("relid"))
	switch {
	case item.get("subquery") != nil:
		found.inner = e.query(item.get("subquery"), s, s.origin)
	case item.get("ctename") != nil && item.text("self_reference") != "true":
		found.inner = e.with(item.text("ctename"), s.up(item.number("ctelevelsup")))
	case oid != 0 && oid != s.view: // Before Postgres 16, a view lists itself.
		e.relation(oid, found, s)
	}
	e.visitFields(item, s, "subquery")
	return found
}

// with gives nil for a recursive query, whose rows also depend on each other.
func (e *examiner) with(name string, owner *scope) *scope {
	if owner != nil {
		for _, with := range owner.query.list("cteList") {
			if with.text("ctename") != name {
				continue
			}
			inner := e.query(with.get("ctequery"), owner, owner.origin)
			if with.text("cterecursive") == "true" {
				return nil
			}
			return inner
		}
	}
	e.unknown(origin{}, "cannot be examined, since %v", errNodeTree)
	return nil
}

// selectedOffset is added to a column's number in a set of them, to make room for system columns.
const selectedOffset = 7

func (e *examiner) relation(oid model.OID, found *entry, s *scope) {
	relation := lookUp(e, e.relations, readRelationSQL, oid)
	if relation.View != "" {
		e.dependOn(relation.View)
		e.enter(relation.View, func(tree *node) {
			if tree != nil {
				found.inner = e.query(nth(tree.items, 1), nil, origin{name: "the view " + relation.Name, view: oid})
			}
		})
		return
	}
	permissions := found.node
	if place := found.number("perminfoindex"); place > 0 { // from Postgres 16
		permissions = nth(s.query.list("rteperminfos"), place)
	}
	selected := permissions.numbers("selectedCols")
	use := plan.TableUse{Table: relation.Table, Within: s.name}
	for i, name := range relation.Columns {
		if name != "" && (slices.Contains(selected, selectedOffset) || slices.Contains(selected, selectedOffset+i+1)) {
			use.Columns = append(use.Columns, name)
		}
	}
	found.table, found.use = relation, len(e.reads.Uses)
	e.reads.Uses = append(e.reads.Uses, use)
}

func (e *examiner) visitFields(n *node, s *scope, except ...string) {
	for i := 0; n != nil && i < len(n.items); i++ {
		if n.names == nil || !slices.Contains(except, n.names[i]) {
			e.visit(n.items[i], s)
		}
	}
}

// lastClockValue is the last SQLValueFunctionOp that tells the time; those after it name roles and schemas.
const lastClockValue = 8

var (
	// Postgres reads the clock for these words when it makes a time of a string.
	nowWords  = `(?i)\b(now|today|tomorrow|yesterday)\b`
	namesNow  = regexp.MustCompile(nowWords)
	quotedNow = regexp.MustCompile(`['$][\s\d:,\[({"-]*` + nowWords)
	timeTypes = []int{
		pgtype.DateOID, pgtype.TimeOID, pgtype.TimetzOID, pgtype.TimestampOID, pgtype.TimestamptzOID,
		pgtype.DaterangeOID, pgtype.TsrangeOID, pgtype.TstzrangeOID,
	}
)

func (e *examiner) visit(n *node, s *scope) {
	switch {
	case n == nil:
		return
	case n.is("QUERY"):
		e.query(n, s, s.origin)
		return
	case n.is("SUBLINK"):
		s.sublinks[n] = e.query(n.get("subselect"), s, s.origin)
	case n.is("SQLVALUEFUNCTION") && n.number("op") <= lastClockValue:
		e.unknown(s.origin, "reads the clock with CURRENT_DATE, CURRENT_TIMESTAMP or the like")
	case n.is("CONST") && s.name == "" && e.mentionsNow && slices.Contains(timeTypes, n.number("consttype")),
		n.is("COERCEVIAIO") && slices.Contains(timeTypes, n.number("resulttype")) && namesNow.Match(constantBytes(n.get("arg"))):
		e.unknown(s.origin, "reads the clock with a string such as 'now' or 'today'")
	}
	for _, field := range []string{"funcid", "opfuncid", "aggfnoid", "winfnoid"} {
		if oid := n.number(field); oid != 0 {
			e.call(model.OID(oid), n.list("args"), s)
		}
	}
	e.visitFields(n, s, "subselect")
}

// constantBytes gives a text constant without its length word.
func constantBytes(constant *node) (text []byte) {
	values := constant.numbers("constvalue")
	for _, value := range values[min(4, len(values)):] {
		text = append(text, byte(value))
	}
	return text
}

var (
	clockFunctions = []string{"now", "transaction_timestamp", "statement_timestamp", "clock_timestamp", "timeofday"}
	// readsData matches those of Postgres's own functions that read what their arguments name.
	readsData = regexp.MustCompile(`^((query|table|schema|database|cursor)_to_xml.*|ts_stat|lo_get|loread|pg_read_(binary_)?file|pg_sequence_last_value)$`)
)

func (e *examiner) call(oid model.OID, arguments []*node, s *scope) {
	f := lookUp(e, e.functions, calledFunctionSQL, oid)
	if oid < firstUserOID {
		switch {
		case slices.Contains(clockFunctions, f.Name), f.Name == "age" && f.Arguments == 1:
			e.unknown(s.origin, "reads the clock with %s()", f.Name)
		case readsData.MatchString(f.Name), f.Name == "ts_rewrite" && f.Arguments == 2:
			e.unknown(s.origin, "calls %s(), whose tables cannot be known", f.Name)
		}
		return
	}
	e.dependOn(f.Source + f.Body + f.Defaults)
	inside := &scope{origin: origin{name: "the function " + f.Name, arguments: arguments, caller: s}, sublinks: map[*node]*scope{}}
	for _, tree := range []string{f.Body, f.Defaults} {
		if tree != "" {
			e.enter(tree, func(tree *node) { e.visit(tree, inside) })
		}
	}
	for _, step := range f.Steps {
		e.call(step, nil, s)
	}
	if f.Body == "" && f.mayReadTables() {
		e.unknown(s.origin, "calls %s(), whose tables cannot be known", f.Name)
	}
}

// mayReadTables judges a function whose body Postgres has not parsed. IMMUTABLE
// promises that it reads none, and is believed unless the text says otherwise.
func (f *calledFunction) mayReadTables() bool {
	switch f.Volatility {
	case "i":
		return f.NamesTable && f.Extension == ""
	case "s":
		// Such as unaccent, which is stable because it has a dictionary. tablefunc runs SQL that it is given.
		compiled := f.Language == "c" || f.Language == "internal"
		return !compiled || f.Extension == "" || f.Extension == "tablefunc"
	}
	return true
}
