package model

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// A table with no key may hold equal rows. Each is then known as a copy, numbered from 0, of its values.

// DigestLength is that of a Digest.
const DigestLength = 17

// Digest is the start of the keys of a row's copies.
func (r Row) Digest() Key {
	sum := sha256.Sum256(r)
	return append(Key{tagText}, sum[:DigestLength-1]...)
}

// Copy gives the key of one copy of the row whose Digest is k.
func (k Key) Copy(number int) Key {
	return binary.BigEndian.AppendUint64(slices.Clip(k), uint64(number))
}

// Snapshot says which transactions a read of Postgres has seen.
type Snapshot struct {
	// Next is the first transaction that had not ended, of those after all that had.
	Next uint32 `json:"next"`
	// Running are those before Next that had not ended.
	Running []uint32 `json:"running,omitempty"`
}

// Sees takes a transaction that has committed, and is less than 2^31 from Next.
func (s *Snapshot) Sees(xid uint32) bool {
	return int32(xid-s.Next) < 0 && !slices.Contains(s.Running, xid)
}
