// Package aggregate computes count, sum, avg, min and max as Postgres does.
//
// A Tally sums up any set of rows. Tallies add and subtract exactly, so the outcome
// does not depend on the order of the rows, or on those that came and went. Floats too
// are added exactly, and rounded once.
//
// The store keeps tallies as it writes rows, so what a row comes to is part of the format.
package aggregate
