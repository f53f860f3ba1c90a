package config

import (
	"regexp"
	"strings"

	"waldex/internal/plan"
)

var aggregateCall = regexp.MustCompile(`(?is)^(count|sum|avg|min|max)\s*(?:\((.*)\))?$`)

// readAggregate reads an embed that is one value.
func readAggregate(f field, embed *plan.Embed) {
	for key := range strings.FieldsSeq("columns pluck embed computed exclude spread flatten as order_by limit recurse") {
		if other := f.get(key); other.given() {
			other.failf("aggregate makes one value of the table's own columns, so it does not go with %s; remove that line", key)
		}
	}
	embed.Where = f.get("where").expression()
	given := f.get("aggregate")
	call := given.word()
	parts := aggregateCall.FindStringSubmatch(strings.TrimSpace(call.Text))
	if parts == nil {
		given.failf(`aggregate must be count, sum(x), avg(x), min(x) or max(x), where x is a column or an expression, as in:
    aggregate: sum(amount)`)
		return
	}
	function := plan.Function(strings.ToLower(parts[1]))
	call.Text = strings.TrimSpace(parts[2])
	switch {
	case function == plan.Count && (call.IsZero() || call.Text == "*"):
		call = plan.Word{}
	case function == plan.Count:
		given.failf(`count takes no argument; to count the rows that have a value, write:
    aggregate: count
    where: %s != nil`, call.Text)
	case call.IsZero():
		given.failf("%s needs a column or an expression, as in:\n    aggregate: %[1]s(amount)", function)
	}
	embed.Aggregate = &plan.Call{Function: function, Argument: call}
}
