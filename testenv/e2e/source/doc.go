// Package source tests the waldex binary against what a Postgres server does to its replication clients:
// crashes, failovers, lost slots, missing prerequisites and the limits of managed services.
package source
