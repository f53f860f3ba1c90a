package model

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// LSN is a position in the write-ahead log of one Postgres server.
type LSN uint64

// ParseLSN reads the form that Postgres prints, such as 0/5A0C1F8.
func ParseLSN(text string) (LSN, error) {
	high, low, _ := strings.Cut(text, "/")
	h, errHigh := strconv.ParseUint(high, 16, 32)
	l, errLow := strconv.ParseUint(low, 16, 32)
	if errHigh != nil || errLow != nil {
		return 0, fmt.Errorf("%q is not an LSN; write it as Postgres does, such as 0/5A0C1F8", text)
	}
	return LSN(h<<32 | l), nil
}

func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint32(l>>32), uint32(l)) }

// MarshalText gives the form that Postgres prints.
func (l LSN) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText is ParseLSN.
func (l *LSN) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLSN(string(text))
	return err
}

// Version names a state of a generation's tables: the sum of the ends of the
// last stored commits of its sources. It is the document's external version.
type Version int64

// MaxVersion is the highest that OpenSearch can hold.
const MaxVersion Version = 1<<63 - 1

// Commit identifies a transaction well enough to tell it from another that a
// different history placed at the same position.
type Commit struct {
	End  LSN       `json:"end"`
	XID  uint32    `json:"xid"`
	Time time.Time `json:"time"`
}
