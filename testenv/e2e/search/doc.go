// Package search tests the waldex binary against what OpenSearch, the proxies
// before it and the receivers of webhooks do to a writer.
package search
