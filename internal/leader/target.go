package leader

import (
	"context"
	"fmt"
	"slices"

	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/sink"
)

// destination is what feeding a generation takes of a target: a *sink.Cluster or
// a *sink.Webhook.
type destination interface {
	NewBatch(ctx context.Context, gen sink.Generation, lane model.Lane, version model.Version) *sink.Batch
	// Finish ends a build, and Refresh makes what was acknowledged visible.
	Finish(ctx context.Context, gen sink.Generation) error
	Refresh(ctx context.Context, gen sink.Generation) error
	Trouble(gen sink.Generation) *model.Problem
}

// destination is nil if this member's file lacks the generation's target, or has
// one of another kind than it was made on. The keeper deals with both.
func (c *Config) destination(g *raftstate.Generation) destination {
	madeOnWebhook := g.Identity == sink.WebhookIdentity
	if hook := c.Webhooks[g.Target]; hook != nil && madeOnWebhook {
		return hook
	} else if cluster := c.Targets[g.Target]; cluster != nil && !madeOnWebhook {
		return cluster
	}
	return nil
}

func (c *Config) isWebhook(target string) bool { return c.Webhooks[target] != nil }

// lines gives those of an index, or of each for "", with or without the webhooks'.
func (c *Config) lines(state *raftstate.State, index string, searchOnly bool) []raftstate.Line {
	return slices.DeleteFunc(state.Lines(index), func(line raftstate.Line) bool { return searchOnly && c.isWebhook(line.Main.Target) })
}

// targetTrouble is searchTrouble for either kind of target.
func (c *Config) targetTrouble(subject string, g *raftstate.Generation) trouble {
	if c.isWebhook(g.Target) {
		return trouble{subject: subject, code: sink.WebhookFailed, fix: sink.WebhookFix, health: model.Stalled}.of(g)
	}
	return searchTrouble(subject, model.Stalled).of(g)
}

func (t *tenure) sinkIndex(state *raftstate.State, g *raftstate.Generation) sink.Generation {
	stamp := sink.Stamp{Cluster: t.term.Cluster, Nonce: g.Nonce}
	for _, name := range g.Sources {
		source := state.Sources[name]
		if source == nil {
			continue // The state is newer than g, which was dropped, and its source with it.
		}
		origin := source.Origin
		stamp.Sources = append(stamp.Sources, sink.Source{SystemID: origin.SystemID, Database: origin.Database, Slot: origin.Slot})
	}
	return sink.Generation{
		Alias: g.Alias(), Number: g.Number, Stamp: stamp, Plan: g.Plan,
		Fence: t.fence(state, g.ID), NoTombstones: withoutTombstones(state, g),
	}
}

func (t *tenure) target(name string) (*sink.Cluster, error) {
	if target := t.Targets[name]; target != nil {
		return target, nil
	} else if t.isWebhook(name) {
		return nil, refusal("target_is_webhook", "Name an OpenSearch target.", "target %s is a webhook, which cannot be read back", name)
	}
	return nil, &model.Problem{
		Code:    "target_unconfigured",
		Message: fmt.Sprintf("the leader's file has no target %s", name),
		Fix:     "Put it under targets: in every member's file, and restart them one at a time. Addresses are read only at the start.",
	}
}

func searchTrouble(subject string, health model.Health) trouble {
	return trouble{
		subject: subject, code: "opensearch_unreachable", health: health,
		fix: "Check that OpenSearch is up and that this machine can reach it. waldex keeps trying, and the changes wait on its disk.",
	}
}
