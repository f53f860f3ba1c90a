// Package admin turns an operator's commands into entries of the log, and waits for what
// they start.
//
// A command that changes generations is judged against one state, and its entry is refused
// if another has come in between (order.go). It returns a [Ticket], which [Admin.Await]
// follows to its end on this leader or any later one. `apply` compares the definitions with
// the log's (plan.go) and proposes the differences (apply.go). The first definitions of an
// empty cluster go the same way (bootstrap.go).
package admin
