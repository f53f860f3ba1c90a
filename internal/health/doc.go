// Package health says how the cluster is doing: it makes the status from the log and from
// what the workers report (status.go, index.go), and delivers events to `notify` (notify.go).
//
// Any member can make a status. Only the leader's has a [Monitor], and so the problems, the
// lag and the progress that are not in the log.
package health
