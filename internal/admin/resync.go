package admin

import (
	"context"
	"fmt"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Resync has the named tables, or all, read again, ends a teardown, and sets back a now()
// that is ahead of its database. With adopt it also accepts a database, slot and aliases
// that the log does not know. It returns once the log has that.
func (a *Admin) Resync(ctx context.Context, names []string, adopt bool) error {
	state, err := a.term.AwaitStarted(ctx)
	if err != nil {
		return err
	}
	tables, err := findTables(state, names)
	if err != nil {
		return err
	}
	resync := &raftstate.Resync{Tables: tables, Adopt: adopt, Clocks: map[string]model.Moment{}}
	commands := []raftstate.Command{resync}
	for name := range state.Sources {
		resync.Clocks[name] = a.workers.Sources.Clock(name)
		claim, err := a.workers.Sources.Adoption(ctx, name, adopt)
		if err != nil {
			return err
		} else if claim != nil {
			commands = append(commands, claim)
		}
	}
	for _, command := range commands {
		if err := a.term.Propose(command); err != nil {
			return err
		}
	}
	return nil
}

func findTables(state *raftstate.State, names []string) (ids []model.TableID, err error) {
	var known []string
	for _, t := range state.Tables {
		known = append(known, t.Schema.Name)
		if len(names) == 0 {
			ids = append(ids, t.Schema.ID)
		}
	}
	for _, text := range names {
		name, _ := plan.ParseTableName(text)
		before := len(ids)
		for _, t := range state.Tables {
			if t.Schema.Name == name.Name && (name.Schema == "" || t.Schema.Schema == name.Schema) {
				ids = append(ids, t.Schema.ID)
			}
		}
		if len(ids) == before {
			return nil, fmt.Errorf("%w table %s: no index uses it%s", worker.ErrUnknown, plan.Show(text), plan.Suggest(text, known))
		}
	}
	return ids, nil
}
