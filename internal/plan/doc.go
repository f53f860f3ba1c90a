// Package plan resolves the definitions of indexes against a catalog, giving the
// edges, columns, lookups and types that the stages work from.
//
// It does no I/O, and equal inputs give plans with equal JSON. A Definition, a
// Table and an Index are kept in the log, so their JSON is part of the format.
// A join is planned only if equal keys mean what = means in Postgres.
package plan
