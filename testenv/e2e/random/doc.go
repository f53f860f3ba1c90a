// Package random runs waldex on random schemas, definitions, writes, schema changes
// and crashes, and compares each index with SQL that is drawn beside its definition.
package random
