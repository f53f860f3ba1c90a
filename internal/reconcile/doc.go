// Package reconcile makes each target's indexes and aliases equal to what the log says.
//
// Each generation has a loop (index.go) that creates, amends, examines, points at or drops
// its index, whichever is due. It runs when the log changes that index. One loop for each
// target asks every few seconds which generations have drifted, and wakes only those.
//
// Its invariant: a step that no version protects, such as moving an alias, is in the log
// before it is taken, and is safe to repeat.
package reconcile
