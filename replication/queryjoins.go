package replication

import (
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// This file finds the equalities that decide which rows of each table a query needs.
// It notes only what is certain; a join that it misses is left for the user to state.

// Values of JoinType, ParamKind, SubLinkType and CoercionForm.
const (
	innerJoin, leftJoin, rightJoin = 0, 1, 3
	externalParam, sublinkParam    = 0, 2
	anySublink                     = 2
	implicitCast                   = 2
)

// side is the part that an expression has in an equality.
type side bool

const (
	// restricted is the side whose rows matter only where the equality holds.
	restricted side = true
	given      side = false
)

// restrictJoin notes the conditions of a FROM list or a join, and lists the entries below it.
func (e *examiner) restrictJoin(join *node, s *scope) (entries []int) {
	var restrictable []int
	switch {
	case join.is("FROMEXPR"):
		for _, item := range join.list("fromlist") {
			entries = append(entries, e.restrictJoin(item, s)...)
		}
		restrictable = entries
	case join.is("JOINEXPR"):
		left, right := e.restrictJoin(join.get("larg"), s), e.restrictJoin(join.get("rarg"), s)
		entries = slices.Concat(left, right, []int{join.number("rtindex")})
		// An outer join keeps the rows of its outer side, whatever its condition says.
		restrictable = map[int][]int{innerJoin: entries, leftJoin: right, rightJoin: left}[join.number("jointype")]
	default:
		return []int{join.number("rtindex")}
	}
	e.restrict(join.get("quals"), s, restrictable, nil)
	return entries
}

// restrict notes the equalities that a condition demands. sublink is the subquery of the IN that it tests for.
func (e *examiner) restrict(condition *node, s *scope, restrictable []int, sublink *scope) {
	columns := func(expression *node, as side) []plan.UseColumn {
		expression = uncast(expression)
		if expression.is("PARAM") && expression.number("paramkind") == sublinkParam {
			return e.result(sublink, expression.number("paramid"), as)
		}
		local := expression.is("VAR") && expression.number("varlevelsup") == 0 && slices.Contains(restrictable, expression.number("varno"))
		if as == restricted && !local {
			return nil
		}
		return e.columns(expression, s, as)
	}
	equate := func(from, to *node) {
		sources := columns(from, given)
		if len(sources) != 1 || !*lookUp(e, e.equalities, isEqualitySQL, model.OID(condition.number("opno"))) {
			return
		}
		for _, column := range columns(to, restricted) {
			e.reads.Joins = append(e.reads.Joins, plan.UseJoin{From: sources[0], To: column})
		}
	}
	switch args := condition.list("args"); {
	case condition.is("BOOLEXPR") && condition.text("boolop") == "and":
		for _, arg := range args {
			e.restrict(arg, s, restrictable, sublink)
		}
	case condition.is("SUBLINK") && condition.number("subLinkType") == anySublink:
		e.restrict(condition.get("testexpr"), s, restrictable, s.sublinks[condition])
	case condition.is("OPEXPR") && len(args) == 2:
		equate(args[0], args[1])
		equate(args[1], args[0])
	case condition.is("SCALARARRAYOPEXPR") && condition.text("useOr") == "true" && len(args) == 2:
		equate(args[1], args[0])
	}
}

func uncast(expression *node) *node {
	switch args := expression.list("args"); {
	case expression.is("RELABELTYPE"), expression.is("ARRAYCOERCEEXPR"):
		return uncast(expression.get("arg"))
	case expression.is("FUNCEXPR") && expression.number("funcformat") == implicitCast && len(args) == 1:
		return uncast(args[0])
	}
	return expression
}

// columns gives the columns of tables that an expression merely passes on: one, or one for each branch of a UNION.
func (e *examiner) columns(expression *node, s *scope, as side) []plan.UseColumn {
	expression = uncast(expression)
	if expression.is("PARAM") && expression.number("paramkind") == externalParam && as == given {
		if s.caller == nil {
			return []plan.UseColumn{plan.AskedKey(expression.number("paramid") - 1)}
		}
		return e.columns(nth(s.arguments, expression.number("paramid")), s.caller, as)
	}
	levels, number := expression.number("varlevelsup"), expression.number("varattno")
	s = s.up(levels)
	if !expression.is("VAR") || s == nil || number < 1 || levels > 0 && as == restricted {
		return nil
	}
	switch from := nth(s.entries, expression.number("varno")); {
	case from == nil:
		return nil
	case from.table != nil && number <= len(from.table.Columns):
		return []plan.UseColumn{{Use: from.use, Name: from.table.Columns[number-1]}}
	case from.inner != nil:
		return e.result(from.inner, number, as)
	default:
		return e.columns(nth(slices.Concat(from.list("joinaliasvars"), from.list("groupexprs")), number), s, as)
	}
}

// result is columns for the result column of a SELECT that has a number.
func (e *examiner) result(s *scope, number int, as side) (columns []plan.UseColumn) {
	if s == nil {
		return nil
	}
	target := nth(s.query.list("targetList"), number)
	switch {
	case s.query.get("setOperations") == nil:
		columns = e.columns(target.get("expr"), s, as)
	case as == restricted:
		for _, branch := range s.entries {
			columns = append(columns, e.result(branch.inner, number, as)...)
		}
	}
	if as == given || !comparesRows(s.query, target) {
		return columns
	}
	for _, column := range columns {
		e.reads.Uses[column.Use].Ranked = true
	}
	return nil
}

// comparesRows reports whether what a SELECT gives for one value of a result column depends on the rows with other values.
func comparesRows(query, target *node) bool {
	lacks := func(terms []*node) bool {
		return !slices.ContainsFunc(terms, func(term *node) bool { return term.number("tleSortGroupRef") == target.number("ressortgroupref") })
	}
	// OFFSET 0 is only a way to keep the planner out.
	offset := uncast(query.get("limitOffset"))
	skips := offset != nil && (!offset.is("CONST") || slices.ContainsFunc(offset.numbers("constvalue"), func(b int) bool { return b != 0 }))
	return skips || query.get("limitCount") != nil ||
		query.text("hasDistinctOn") == "true" && lacks(query.list("distinctClause")) ||
		slices.ContainsFunc(query.list("windowClause"), func(window *node) bool { return lacks(window.list("partitionClause")) })
}
