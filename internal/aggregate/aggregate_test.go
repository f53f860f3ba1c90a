package aggregate

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"waldex/internal/expression"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func randomNumeric(dice *rand.Rand) string {
	digits := func(most int) string {
		text := make([]byte, 1+dice.IntN(most))
		for i := range text {
			text[i] = "0001234567899"[dice.IntN(13)]
		}
		return string(text)
	}
	switch dice.IntN(40) {
	case 0:
		return []string{"NaN", "Infinity", "-Infinity"}[dice.IntN(3)]
	case 1:
		return digits(3) + "e-1200"
	}
	return fmt.Sprintf("%s%s.%se%d", []string{"", "", "-"}[dice.IntN(3)], digits(12), digits(3), dice.IntN(25)-16)
}

// Digits and scale are compared as text, after rows have come and gone and the tally was stored.
func TestNumericsEqualPostgres(t *testing.T) {
	conn, dice := testenv.Database(t).Connect(t), rand.New(rand.NewPCG(1, 0))
	for range 500 {
		numbers := make([]string, 1+dice.IntN(14))
		for i := range numbers {
			numbers[i] = randomNumeric(dice)
		}
		kept := dice.IntN(len(numbers) + 1)
		var values, want []string
		testenv.Must(t, conn.QueryRow(t.Context(), `SELECT array_agg(to_jsonb(n)::text ORDER BY i),
				ARRAY[coalesce(to_jsonb(sum(n) FILTER (WHERE i <= $2)), 'null')::text, coalesce(to_jsonb(avg(n) FILTER (WHERE i <= $2)), 'null')::text]
			FROM unnest($1::text[]::numeric[]) WITH ORDINALITY AS numbers (n, i)`, numbers, kept).Scan(&values, &want))
		for i, function := range []plan.Function{plan.Sum, plan.Avg} {
			a := &Aggregator{Aggregate: &plan.Aggregate{Function: function, Column: 1}}
			var total Tally
			for _, value := range values {
				total.Add(tallyOf(t, a, value))
			}
			for _, value := range values[kept:] {
				total = Parse(total.Append(nil))
				total.Remove(tallyOf(t, a, value))
			}
			if got, err := a.Value(&total); string(got) != want[i] {
				t.Fatalf("the %s of %v is %s (%v), and in Postgres %s", function, numbers[:kept], got, err, want[i])
			}
		}
	}
}

func tallyOf(t *testing.T, a *Aggregator, value string) *Tally {
	t.Helper()
	one, err := a.Of(model.Row(nil).Append(1, model.Value(value)))
	testenv.Must(t, err)
	return &one
}

func TestFloatThatLeftTakesNoDigitsAlong(t *testing.T) {
	a := &Aggregator{Aggregate: &plan.Aggregate{Function: plan.Sum, Column: 1, Arithmetic: plan.Double}}
	var total Tally
	huge := "1" + strings.Repeat("0", 308)
	for _, value := range []string{"0.1", huge, huge, "0.2"} {
		total.Add(tallyOf(t, a, value))
	}
	if got, err := a.Value(&total); err == nil {
		t.Errorf("a sum beyond the range is %s", got)
	}
	total.Remove(tallyOf(t, a, huge))
	total.Remove(tallyOf(t, a, huge))
	if got, err := a.Value(&total); string(got) != "0.30000000000000004" {
		t.Errorf("the sum is %s (%v)", got, err)
	}
}

func TestValueOfAnotherTypeIsAFlaw(t *testing.T) {
	where := &plan.RowExpression{Source: `lower(name) == "a"`, Inputs: []plan.RowInput{{Name: "name", Column: 1, Type: expression.String}}}
	a, err := New(&plan.Aggregate{Function: plan.Count, Where: where})
	testenv.Must(t, err)
	if _, err := a.Of(model.Row(nil).Append(1, model.Value("7"))); err == nil {
		t.Error("the row is tallied")
	}
}
