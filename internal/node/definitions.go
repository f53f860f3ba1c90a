package node

import (
	"context"
	"slices"

	"waldex/internal/admin"
	"waldex/internal/api"
	"waldex/internal/config"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// show is for a leader, whose store has all that is committed.
func (n *Node) show(_ *admin.Admin, _ context.Context, r api.ShowRequest) (reply api.ShowReply, err error) {
	definitions, notes, err := admin.Applied(n.store.State(), r.Index, r.Previous)
	if err == nil {
		reply.Notes = notes
		reply.YAML, reply.Indexes = config.Show(n.setup.Load().file.Explicit(definitions))
	}
	return reply, err
}

// addDiffs says of each change how the definition is worded before and after.
func (n *Node) addDiffs(changes []admin.IndexChange, definitions []*plan.Definition) {
	state := n.store.State()
	for i, change := range changes {
		var was, is *plan.Definition
		if main := state.Line(change.Name, change.Target).Main; main != nil {
			was = main.Definition
		} else if lines := state.Lines(change.Name); len(lines) > 0 && change.Action == raftstate.Add {
			was = lines[0].Main.Definition // The index gains a target.
		}
		if at := slices.IndexFunc(definitions, func(d *plan.Definition) bool { return d.Name == change.Name }); at >= 0 {
			is = definitions[at]
		}
		changes[i].Diff = config.Diff(was, is)
	}
}
