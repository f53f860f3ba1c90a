package generations

import "testing"

func TestAdvisedAggregateTakesOverOnStoredRows(t *testing.T) {
	s := running(t, "    embed:\n", "    computed: {units: sum(held)}\n    exclude: [held]\n    embed:\n      held: {table: stock, pluck: quantity}\n")
	const embed, formula = "held: {table: stock, aggregate: sum(quantity)}", `units: "held ?? 0"`
	s.run("check", 0, embed, formula)
	s.run("plan", 0, "No changes", embed, formula)

	s.edit("held: {table: stock, pluck: quantity}", embed, "units: sum(held)", formula)
	s.run("apply --yes", 0)
	s.db.Exec(t, "DELETE FROM stock WHERE product_id = 1; UPDATE stock SET quantity = quantity + 1 WHERE product_id < 5")
	s.requireEqual(`SELECT id, doc || jsonb_build_object('units', (SELECT coalesce(sum(quantity), 0) FROM stock WHERE product_id::text = e.id))
		FROM expected_products e`)
	s.run("explain ALIAS 2", 0, "public.stock")
}
