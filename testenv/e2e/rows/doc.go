// Package rows tests the waldex binary against what a database can do to it:
// awkward rows, values and schema changes. testdata/README.md says how to add a case.
package rows
