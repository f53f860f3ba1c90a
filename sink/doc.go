// Package sink is all that talks to OpenSearch or a webhook: generations and their
// aliases, bulk writes, the purge of tombstones, and signed batches and events.
//
// A [Batch] fills requests (batch.go), a flow admits them (flow.go) at a pace that
// follows the answers (pace.go), and a delivery repeats and splits each until it is
// done (delivery.go). Only the attempt differs between a [Cluster] (attempt.go) and
// a [Webhook] (webhook.go).
//
// What it keeps to:
//
//   - Every write carries an external version, so requests may be repeated,
//     split and reordered, and a version conflict means done.
//   - A document is done only when the generation's own index, or the receiver,
//     has answered for it, and a reject only when the document itself is at
//     fault. All else is tried again until the context ends.
//   - Only an index with this generation's stamp is changed or deleted. Writes go
//     through an alias that is named after the stamp, so they cannot reach
//     another cluster's index of the same name.
//   - No write lands after a later removal of its document, however long it was
//     delayed and whatever OpenSearch has forgotten (fence.go, epoch.go).
//   - Every call is safe to repeat.
//   - An error that needs an operator is a [model.Problem]. No error holds a
//     password or row data; only a [model.Reject] may quote a row.
package sink
