// Package audit checks an index against the store.
//
// It ends each build (build.go): it waits for the generation to catch up, validates it
// (validate.go), and has the log say whether the aliases move. It also watches each
// target's shards for lost writes (shards.go), and counts an index's documents where they
// give cause (count.go).
//
// Its invariant: no generation takes an alias while it is short of documents.
package audit
