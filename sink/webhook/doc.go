// Package webhook is the target that posts documents and deletes to a receiver, in batches
// that are signed as Standard Webhooks says. It posts events for notify in the same way.
package webhook
