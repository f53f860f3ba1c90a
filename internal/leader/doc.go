// Package leader starts the workers when this member becomes the raft leader, joins them to
// each other, and stops them when its term ends. A reload stops them and starts new ones
// within the term. It does no work of its own.
//
//	ingest     each source's stream and table loads, into the log
//	schema     catalog changes, to new plans
//	indexer    marks, to documents, to a target
//	reconcile  each target's indexes and aliases, made equal to the log
//	audit      an index against the store: the end of a build, and lost shards
//	verifier   an index against Postgres, when asked and on a schedule
//	admin      an operator's commands, to log entries
//	health     status and notifications
//
// Package worker has what they all are built from.
package leader
