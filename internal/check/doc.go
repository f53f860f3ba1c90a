// Package check finds, before a node runs, what would keep it from working: in
// the config, in each database and in OpenSearch.
//
// It writes only to an index that it makes to try documents in, and deletes again.
// It goes on past a failure wherever the next test can still be made, so that one
// run lists all there is to fix, and it names what it had to leave out.
package check
