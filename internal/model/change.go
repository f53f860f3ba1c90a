package model

// Op is what a change does to a table.
type Op uint8

// The log holds these numbers.
const (
	Insert Op = iota + 1
	Update
	Delete
	Truncate
	// Mismatch says that the stream describes the table otherwise than the
	// catalog that waldex holds, so its stored rows cannot be trusted until it
	// is read again.
	Mismatch
	// UnknownPartition says that rows follow of a partition that the catalog that
	// waldex holds lacks. It is of format 2.
	UnknownPartition
	// Copies is a change to a table with no key: a copy of Old goes, and one of New
	// comes. Each is whole, or nil. It is of format 2.
	Copies
)

// Change is one step of a transaction, reduced to the columns in use.
type Change struct {
	Op    Op
	Table OID
	// Old has the identity columns of the row as it was: always for Delete, and
	// for Update when Postgres sent them. Otherwise New has the same identity.
	Old Row
	// New lacks the TOAST values that an Update left unchanged, except in
	// identity columns.
	New Row
	// XID is the transaction, for Copies.
	XID uint32
}
