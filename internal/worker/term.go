package worker

import (
	"context"
	"log/slog"
	"time"

	"waldex/internal/model"
	"waldex/raftstate"
)

// Log is the replicated state, and the way to change it.
type Log interface {
	State() *raftstate.State
	View() (*raftstate.View, error)
	// Changed is closed at the next change of a topic.
	Changed(raftstate.Topic) <-chan struct{}
	// Append proposes an entry, in order, and gives a function that waits until it is applied here.
	Append(entry []byte) (wait func() error)
	// ConfirmLeadership fails unless a quorum has accepted this leader since the call began.
	ConfirmLeadership() error
}

// Term is one member's time as the leader.
type Term struct {
	Log
	// Cluster is the cluster's id, and Number the raft term.
	Cluster string
	Number  uint64
	// Recovered is set if committed entries may have been lost with other members.
	Recovered bool
	Problems  *Problems
	Logger    *slog.Logger
}

// Submit proposes a command, in order, and gives a function that waits until it is applied here.
func (t *Term) Submit(command raftstate.Command) (wait func() error) {
	return t.Append(raftstate.EncodeIn(t.State().Format(), command, time.Now()))
}

// ProposeIn is Propose for a command that holds only in one format.
func (t *Term) ProposeIn(format model.Format, command raftstate.Command) error {
	return t.Append(raftstate.EncodeIn(format, command, time.Now()))()
}

// Propose returns once a command is applied here.
func (t *Term) Propose(command raftstate.Command) error { return t.Submit(command)() }

// Await gives the first state that is accepted, or ctx's cause. It looks again only
// when the topic changes, so accept must depend on nothing else.
func (t *Term) Await(ctx context.Context, topic raftstate.Topic, accept func(*raftstate.State) bool) (*raftstate.State, error) {
	for ctx.Err() == nil {
		changed := t.Changed(topic)
		if state := t.State(); accept(state) {
			return state, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

// AwaitStarted gives the first state that has definitions.
func (t *Term) AwaitStarted(ctx context.Context) (*raftstate.State, error) {
	return t.Await(ctx, raftstate.Structure, func(s *raftstate.State) bool { return s.Started() })
}

// Until gives a context that ends, with raftstate.ErrStale, at the first state
// that passes the test.
func (t *Term) Until(parent context.Context, topic raftstate.Topic, ended func(*raftstate.State) bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		if _, err := t.Await(ctx, topic, ended); err == nil {
			cancel(raftstate.ErrStale)
		}
	}()
	return ctx, func() { cancel(nil) }
}
