// Package embedder gets the vectors that documents wait for, and proposes them.
//
// Each model of each embedder has a loop for live changes and one for builds (feed.go), which
// take batches from the store's queues (batch.go). Another drops unused vectors (collect.go).
// Nothing else waits for these, but a command or a build that asks for the vectors.
//
// Its invariant: a text that is stored, or in a call under way, is not sent again.
package embedder
