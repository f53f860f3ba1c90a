package plan_test

import (
	"encoding/json"
	"strings"
	"testing"

	"waldex/internal/expression"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink/search"
)

var (
	numeric = &plan.Type{OID: 1700, Name: "numeric", Class: plan.Numeric}
	status  = &plan.Type{OID: 9000, Name: "status", Class: plan.Enum, Labels: []plan.Label{{OID: 1, Text: "draft"}, {OID: 2, Text: "active"}}}
)

// replanTyped plans again an earlier plan that saw the status as text, now that it is an enum and the cost a numeric.
func replanTyped(t *testing.T, def *plan.Definition, earlier *plan.Index) (*plan.Index, error) {
	t.Helper()
	products, sellers := shop()
	products.Columns[3].Type, products.Columns[4].Type = numeric, status
	return plan.Replan(def, earlier, map[model.TableID]*plan.Table{products.ID: products, sellers.ID: sellers}, catalogs(products, sellers), search.Fit)
}

// A plan that differs has all its documents written again.
func TestOnlyExpressionsThatNeedTypesChangeAPlan(t *testing.T) {
	for keys, needed := range map[string]bool{
		`where: 'title == "a" && id > 1'`:       false,
		`where: status != nil && cost != nil`:   false,
		`where: status > "draft"`:               true,
		`where: cost > 1`:                       true,
		`computed: {tenth: "string(id * 0.1)"}`: true,
	} {
		def, earlier := build(t, "columns: [], "+keys)
		earlier.Inherited, earlier.Root.Typing = true, nil
		got, err := replanTyped(t, def, earlier)
		check(t, err)
		var stored plan.Index
		check(t, json.Unmarshal([]byte(encoded(t, got)), &stored))
		if (stored.Root.Typing != nil) != needed || len(plan.Compare(got, &stored)) > 0 {
			t.Errorf("%s: got %s", keys, encoded(t, stored.Root))
		}
	}
}

func TestAnAppliedExpressionThatIsNowRefusedGoesOnComparingText(t *testing.T) {
	def, earlier := build(t, `columns: [], where: status != "Draft"`)
	const refusal = `"Draft" is not a value of status`
	if _, err := replanTyped(t, def, earlier); err == nil || !strings.Contains(err.Error(), refusal) {
		t.Errorf("after a schema change, got %v", err)
	}
	earlier.Inherited = true
	for range 2 {
		got, err := replanTyped(t, def, earlier)
		check(t, err)
		if len(got.Objections) != 1 || !strings.Contains(got.Objections[0], refusal) {
			t.Errorf("the objections are %q", got.Objections)
		}
		env := map[string]expression.Type{"status": got.Root.TypeOf("status", got.Root.Inputs[0].Type())}
		_, err = expression.Check(got.Root.Where, env)
		check(t, err)
		earlier = got
	}
}

func TestAnAppliedListWithAnElementOfAnotherSortKeepsRunning(t *testing.T) {
	def, earlier := build(t, `columns: [], where: "id in [1, 2]"`)
	def.Where.Text = `id in [1, "2"]`
	earlier.Inherited, earlier.Root.Where = true, def.Where.Text
	got, err := replanTyped(t, def, earlier)
	check(t, err)
	if len(got.Objections) != 1 || !strings.Contains(got.Objections[0], "int cannot be compared with string") {
		t.Errorf("the objections are %q", got.Objections)
	}
	_, err = expression.Compile(got.Root.Where, map[string]expression.Type{"id": expression.Int})
	check(t, err)
}
