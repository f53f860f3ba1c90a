// Package indexer turns marks into documents, and documents into writes to a target.
//
// Each generation that can be written to has a drain for each lane (drain.go), which sends
// one page at a time (page.go), less what would change nothing (send.go, recent.go).
// Beside them run the loops for what deletes need besides
// being sent (deletes.go), for rejects that may pass later (pipeline.go), and for documents
// that are due without a change (rewrite.go, moments.go).
//
// Its invariant: a mark is cleared only after each of its documents was acknowledged or
// rejected, from a view whose version is above the mark's floor.
package indexer
