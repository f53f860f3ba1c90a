// Package engines tests the waldex binary with OpenSearch and Elasticsearch side by side.
package engines
