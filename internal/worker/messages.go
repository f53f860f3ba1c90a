package worker

import (
	"errors"
	"fmt"

	"waldex/internal/lifecycle"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

var (
	// ErrUnknown says that a call names an index or a table that the cluster lacks.
	ErrUnknown = errors.New("unknown")
	// ErrNotConnected says that a source is not known to continue the stored history.
	ErrNotConnected = errors.New("the stream is not connected")
)

// Blocked is why a generation cannot catch up without an operator.
type Blocked struct{ *model.Problem }

func (b Blocked) Unwrap() error { return b.Problem }

// IsBlocked reports whether trying again is of no use.
func IsBlocked(err error) bool { return errors.As(err, new(Blocked)) }

// Subject starts a message about a generation.
func Subject(g *raftstate.Generation) string {
	subject := "index " + g.Alias()
	if g.Phase.Role() == lifecycle.Candidate || g.Phase.Role() == lifecycle.Previous || g.Phase.Retired() {
		subject = "index " + g.Name()
	}
	return subject + OnTarget(g)
}

// OnTarget is [model.OnTarget] among the targets of a generation's index.
func OnTarget(g *raftstate.Generation) string {
	if g.Definition == nil {
		return model.OnTarget(g.Target, nil)
	}
	return model.OnTarget(g.Target, g.Definition.Targets())
}

// SourceTask is the following of a source's stream.
func SourceTask(name string) Task {
	return Task{
		Source: name, Subject: plan.SourceSubject(name), Code: "source_unreachable", Health: model.Stalled,
		Fix: "Check that Postgres is up and that this machine can reach it. waldex keeps trying, and the slot keeps the changes.",
	}
}

// SearchTask is one that needs a search engine.
func SearchTask(subject string, health model.Health) Task {
	return Task{
		Subject: subject, Code: "opensearch_unreachable", Health: health,
		Fix: "Check that the search cluster is up and that this machine can reach it. waldex keeps trying, and the changes wait on its disk.",
	}
}

// DropTask is the dropping of a retired generation.
func DropTask(g *raftstate.Generation) Task {
	return SearchTask("dropping "+Subject(g), model.Degraded).Of(g)
}

// Halted words the halt of a generation.
func Halted(g *raftstate.Generation) *model.Problem {
	problem := &model.Problem{Code: g.Halt.Code, Message: Subject(g) + " is halted: " + g.Halt.Message, Fix: g.Halt.Fix}
	if g.Phase.Role() == lifecycle.Previous {
		problem.Fix = fmt.Sprintf("It is the previous generation, and serves no search. Drop it with `waldex retire %s`.", g.Alias())
	}
	return problem
}

// Paused words the pause of a generation.
func Paused(g *raftstate.Generation) *model.Problem {
	return model.Problemf("index_paused", fmt.Sprintf("Run `waldex resume %s`. The changes wait on waldex's disk meanwhile.", g.Alias()), "%s is paused", Subject(g))
}

// Invalid words the failure of a generation's validation.
func Invalid(g *raftstate.Generation) *model.Problem {
	return &model.Problem{Code: g.Invalid.Code, Tenant: g.Invalid.Tenant, Message: Subject(g) + " failed its validation: " + g.Invalid.Message, Fix: g.Invalid.Fix}
}

// TornDown is the problem of a cluster after a teardown.
func TornDown() *model.Problem {
	return &model.Problem{
		Code: "torn_down", Message: "the cluster was torn down, and follows no database",
		Fix: "Stop the members and delete their data directories; or run `waldex resync` to start again, with --adopt after a major upgrade.",
	}
}

// UnknownSource is the problem of a source that this member's file lacks.
func UnknownSource(name string) error {
	return &model.Problem{
		Code:    "source_unconfigured",
		Message: "the cluster's definitions use it, and this member's file does not say where it is",
		Fix:     fmt.Sprintf("Put %s back under sources: in the file, and reload this member.", name),
	}
}

// UpgradePending says that something waits for the newest format.
func UpgradePending(what string) *model.Problem {
	return model.Problemf("upgrade_pending", "Upgrade and start every member, or remove one that is gone with `waldex member remove`. Changes flow meanwhile.",
		"%s until every member runs a waldex that reads data format %d", what, raftstate.Format)
}
