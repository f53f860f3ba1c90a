package sink

import (
	"errors"
	"time"

	"waldex/internal/model"
)

var (
	// ErrIndexMissing says that the generation's index or its write alias is not
	// as it was made. [Target.Examine] tells which, and puts the alias back.
	ErrIndexMissing = errors.New("the index or its write alias is gone")
	// ErrTaken says that another index has the generation's name.
	ErrTaken = errors.New("another index has the generation's name")
	// ErrAliasTaken says that the search alias's name is held by what this
	// cluster did not make.
	ErrAliasTaken = errors.New("the alias's name is held by an index that this cluster did not make")
	// ErrReplicasUnknown says that the role may not ask where an index's replicas stand.
	ErrReplicasUnknown = errors.New("the role lacks cluster:monitor/health or cluster:monitor/allocation/explain")
	// ErrAllocationOff says that a node would take a replica, were allocation not switched off.
	ErrAllocationOff = errors.New("the allocation of replicas is switched off, as during a rolling restart")
)

const (
	// QueryRefused is the code of the Problem for a query that the target cannot run.
	QueryRefused = "query_refused"
	// CodeReplaceRefused is that of a Point whose Replace is not to be tried again unasked.
	CodeReplaceRefused = "replace_refused"
)

// Remedy is what a [Writer] does about a failure.
type Remedy uint8

const (
	// Retry sends again, after a pause that grows.
	Retry Remedy = iota
	// SlowDown is Retry with smaller and fewer requests.
	SlowDown
	// Resend sends again at once.
	Resend
	// Split halves a request down to the document for which it was refused, and rejects that.
	Split
	// Shrink is Split for a request that was too large. Later ones stay smaller.
	Shrink
	// Reject gives a document up until it changes.
	Reject
	// RejectForNow is Reject where the fault may be the target's. The document is sent again later.
	RejectForNow
	// RetryThenReject is Retry for some seconds, and then RejectForNow.
	RetryThenReject
	// Stop ends the batch.
	Stop
)

// Failure is an error of a target, with what to do about it.
type Failure struct {
	Err    error
	Remedy Remedy
	// After is the least pause that the target asks for.
	After time.Duration
	// Reason is recorded with a reject. Unlike Err, it may quote a row.
	Reason string
	// Problem is what a person is told, once the failure has lasted for Grace.
	Problem *model.Problem
	Grace   time.Duration
	// Throttled is set if the target says that it is overloaded, and Forbidden if it
	// does not allow the request.
	Throttled, Forbidden bool
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// Forbidden reports whether the role, or a proxy, does not allow the request that gave an error.
func Forbidden(err error) bool {
	failure, is := errors.AsType[*Failure](err)
	return is && failure.Forbidden
}

// Explain gives a target's error as a *model.Problem, a transient one too.
func Explain(err error) error {
	if failure, is := errors.AsType[*Failure](err); is && failure.Problem != nil {
		return failure.Problem
	}
	return err
}

// About gives a problem whose message starts with its subject.
func About(subject string, problem *model.Problem) *model.Problem {
	return &model.Problem{Code: problem.Code, Message: subject + ": " + problem.Message, Fix: problem.Fix}
}
