// Package expression checks and evaluates where and computed.
//
// The syntax is expr's, and its parser reads it. Types and evaluation are this
// package's, because expr's own know no SQL NULL and none of Postgres's types, wrap on
// overflow, list map keys in random order and do not count steps.
//
// Two values compare as they do in Postgres, with text in the C collation. Where this
// package cannot do that, the expression is refused.
//
// An expression's outcome, running out of budget included, depends on its source, its
// types, its inputs and its Clock alone. A value is nil, bool, int, decimal, float32, float64,
// string, *typed, []any or map[string]any, and is never changed once made.
package expression
