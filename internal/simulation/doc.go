// Package simulation tests the leader's workers without a server. It has only tests.
//
// Three members run the real workers, store, assembler and search client under the fake
// clock of testing/synctest. Around them are models of raft (cluster_test.go), Postgres
// (postgres_test.go), OpenSearch (opensearch_test.go) and the network (network_test.go).
// A seed picks the steps (steps_test.go), and the invariants are checked at each request
// and each entry of the log (invariants_test.go), against a naive join (shop_test.go).
//
// The fake clock stands still while a goroutine waits for a sync.Mutex. A lock that is
// held across a request or a proposal must be a worker.Mutex, or the simulation hangs.
package simulation
