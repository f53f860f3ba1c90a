// Package ingest takes each source's rows into the log.
//
// A source has one session at a time (session.go). That checks the server's history
// against the store's, and then streams the WAL (stream.go), has the catalog reviewed
// (watch.go) and loads tables (load.go). A fence (fence.go) tells other workers that the
// store has every commit from before some moment.
//
// Where each tenant has a database, a server (server.go) lists them and has the planner look into
// the new ones (survey.go). Each then is a source, which comes and goes with its tenant (tenant.go).
//
// Its invariants:
//
//   - The slot is confirmed only up to an entry that has been committed.
//   - Nothing is published, loaded or planned on a server that has not been found to
//     continue the stored history.
package ingest
