// Package released tests that what a release stored keeps opening, and that what
// a later one stored is left alone.
//
// testdata/format-N has a data directory and its indexes as the first release of
// that format left them, with the SQL and the config behind them. Those files
// never change. When raftstate.Format rises, copy the last directory's *.sql and
// waldex.yaml into a new one, and record the rest:
//
//	go test ./testenv/e2e/released -run Record -record
//
// testdata/format-1-cluster has three members that the release's own binary
// wrote, for the upgrade. The soak tests build that binary from git, run it
// beside the present one, and with -record write those files.
package released
