// Package verify compares an index with what Postgres says it should hold.
//
// Postgres does the joining, ordering and turning of values into JSON, one
// statement for each embed of a batch of root rows (statement.go, join.go). Only
// the plan and the expression evaluator are shared with the assembler, so a
// mistake of the decoder, the store or the assembler shows as a difference.
//
// A first pass (sweep.go) compares whatever it happens to read, and under writes
// much of that differs for a moment. So it only names suspects. Each is looked at
// again (recheck.go): the store's version P is noted, Postgres is read, the
// pipeline is left to pass all that the read saw, and the index is read. A copy
// that was neither written nor left out after P was touched by no change in between,
// so it must equal the read. A copy that keeps changing is wrong only in a field that
// holds the same two values in a long run of such rounds. now() is the store's at the
// read, and the pipeline passes that too, so a moment that comes is like any other change.
//
// Memory depends on the size of a batch, not on that of a table, a list or the
// drift. Results hold row data; errors and model.VerifyCounts do not.
package verify
