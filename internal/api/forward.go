package api

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"waldex/internal/model"
)

const (
	// leaderPoll is how often a call looks again at who leads.
	leaderPoll = 50 * time.Millisecond
	// maxLeaderless is how long a call goes without a leader before it gives up.
	// An election takes seconds, so after this an operator is needed.
	maxLeaderless = 30 * time.Second
	leaderGrace   = 500 * time.Millisecond
	// statusTimeout is how long the leader has before a member gives its own view.
	statusTimeout = 2 * time.Second
)

// errDeposed ends a call to a member that no longer leads. A frozen one would
// otherwise hold it for ever.
var errDeposed = errors.New("the leader changed")

func (s *Server) dialLeader(ctx context.Context) (net.Conn, error) {
	conn, err := s.node.DialLeader(ctx)
	if err != nil {
		return nil, &Error{Kind: NoLeader, Message: fmt.Sprintf("cannot reach the leader: %v", err)}
	}
	return conn, nil
}

// atLeader has the call answered by whoever leads, through elections.
func (c Call[Request, Reply]) atLeader(ctx context.Context, s *Server, request Request, here func(context.Context, Request) (Reply, error)) (Reply, error) {
	var leaderless time.Duration
	for {
		var reply Reply
		var err error
		began := time.Now()
		switch leader := s.node.Leader(); leader {
		case "":
			err = &Error{Kind: NoLeader}
		case s.node.Name:
			reply, err = here(ctx, request)
		default:
			reply, err = c.forward(ctx, s, leader, request)
		}
		if kind := KindOf(err); kind != NoLeader && (kind != Interrupted || !c.repeatable) {
			return reply, err
		}
		leaderless += leaderPoll
		// The count starts again after a call that a leader worked on for a while.
		if time.Since(began) > maxLeaderless {
			leaderless = 0
		}
		select {
		case <-ctx.Done():
			return reply, noLeader(TimedOut)
		case <-time.After(leaderPoll):
		}
		if leaderless > maxLeaderless {
			return reply, noLeader(NoLeader)
		}
	}
}

func noLeader(kind Kind) *Error {
	return &Error{
		Kind:    kind,
		Message: "the cluster has no leader that this member can reach",
		Fix:     "`waldex status` shows which members are missing and what to do.",
	}
}

// forward sends the call to another member, for as long as that member leads.
func (c Call[Request, Reply]) forward(ctx context.Context, s *Server, leader string, request Request) (Reply, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for ctx.Err() == nil {
			time.Sleep(leaderPoll)
			if s.node.Leader() != leader {
				// One that hands over in good order still has its reply to send.
				time.Sleep(leaderGrace)
				cancel(errDeposed)
			}
		}
	}()
	reply, err := c.Do(ctx, s.leader, request)
	if failure, ok := errors.AsType[*Error](err); ok && failure.Fix == sameVersion {
		// This member could read the call, so its own version is not the cause.
		failure.Message = fmt.Sprintf("the leader, %s, runs an older waldex: %s", leader, failure.Message)
	}
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), errDeposed) {
		err = &Error{
			Kind:    Interrupted,
			Message: fmt.Sprintf("member %s lost the leadership before it answered", leader),
			Fix:     "See in `waldex status` whether the command took effect, and run it again if not.",
		}
	}
	return reply, err
}

// status gives the leader's view, since only it hears from the servers, or else
// this member's own.
func (s *Server) status(ctx context.Context) model.Status {
	leader := s.node.Leader()
	if leader == "" || leader == s.node.Name {
		return s.node.Status(ctx)
	}
	ownView := make(chan model.Status, 1)
	go func() { ownView <- s.node.Status(ctx) }()
	asking, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, err := Status.forward(asking, s, leader, None{})
	own := <-ownView
	if err == nil {
		for _, problem := range own.Problems {
			if slices.Contains(s.node.OwnProblems, problem.Code) && !slices.Contains(status.Problems, problem) {
				problem.Message = "on " + s.node.Name + ": " + problem.Message
				status.Report(model.Degraded, problem)
			}
		}
		return status
	}
	own.Report(model.Stalled, model.Problem{
		Code:    "leader_silent",
		Message: fmt.Sprintf("the leader, %s, does not answer, so this is only what member %s knows", leader, s.node.Name),
		Fix:     "The other members elect a new leader within seconds. If this lasts, look at that member's process and its network.",
	})
	return own
}
