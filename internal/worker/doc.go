// Package worker has what the leader's workers are built from: the log as they see it
// (term.go), their loops (loops.go, supervise.go), the list of what holds them up (problems.go), and
// the member's targets (targets.go).
//
// A worker runs on the raft leader, for one term, and keeps nothing that matters outside
// the log. It reads the replicated state, does the next thing that this calls for, and
// proposes the result. A new leader therefore goes on where the last one stopped.
// Workers do not import each other: each declares what it needs of another as an
// interface, and package leader joins them.
package worker
