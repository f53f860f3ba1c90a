package model

import (
	"errors"
	"fmt"
)

var (
	// ErrNotLeader means that this member does not lead, or that its term is over.
	// A proposal that ends with it may or may not have been committed.
	ErrNotLeader = errors.New("this member is not the leader")
	// ErrEntryTooLarge refuses one proposal, and leaves the term as it was.
	ErrEntryTooLarge = errors.New("an entry is too large for the raft log")
)

// Problemf makes a Problem whose message is formatted.
func Problemf(code, fix, format string, args ...any) *Problem {
	return &Problem{Code: code, Message: fmt.Sprintf(format, args...), Fix: fix}
}

// IsProblem reports whether an error needs an operator.
func IsProblem(err error) bool {
	_, is := errors.AsType[*Problem](err)
	return is
}
