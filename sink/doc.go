// Package sink is what all targets share: the [Target] interface, batching and the retry
// policy. Each kind of target is a package below it, and passes the suite in sinktest.
//
// A target implements [Sender], which encodes documents and makes one attempt at a
// request, and embeds a [Writer], which does the rest. A [Batch] fills requests
// (batch.go), a flow admits them (flow.go) at a pace that follows the answers (pace.go),
// and a delivery repeats or splits each as the [Remedy] of its [Failure] says (delivery.go).
//
// What every target keeps to:
//
//   - Every write carries a version, so requests may be repeated, split and reordered,
//     and a version conflict means done.
//   - A document is done only when the target has answered for it, and a reject only when
//     the document itself is at fault. All else is tried again until the context ends.
//   - No write lands after a later removal of its document, however long it was
//     delayed. A target that forgets removals is a [Fencer] for that.
//   - Every call is idempotent.
//   - An error that needs an operator is a [model.Problem]. No error holds a
//     password or row data; only a [model.Reject] may quote a row.
package sink
