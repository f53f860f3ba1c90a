package admin

import (
	"sync"

	"waldex/internal/model"
	"waldex/raftstate"
)

// refreshed remembers the generations that a wait found with nothing left to write, and
// made searchable. A later wait has nothing to do for those that have not changed since.
type refreshed struct {
	mutex sync.Mutex
	at    map[model.GenerationID]rest
}

// rest names a time in which a generation has no work. Any mark ends it, by a new epoch.
type rest struct {
	// generation is another pointer after any change to it.
	generation *raftstate.Generation
	epochs     [model.Lanes]raftstate.Epoch
}

func restOf(state *raftstate.State, g *raftstate.Generation) (r rest, resting bool) {
	if !g.Writable() || g.Job != nil || g.Since != nil || state.Loading(g) || state.Work[g.ID].VectorsPending() > 0 {
		return r, false
	}
	// The marks of a moment that has passed are about to be made.
	if state.Work[g.ID].Due.Reached(state.Now(g.Plan.Key.Table.Source)) {
		return r, false
	}
	r.generation = g
	for i, lane := range state.Work[g.ID].Lanes {
		if lane.Sealed.Marks > 0 || lane.Open.Marks > 0 {
			return r, false
		}
		r.epochs[i] = lane.Epoch
	}
	return r, true
}

// record takes the state from before a refresh that has succeeded.
func (r *refreshed) record(state *raftstate.State, g *raftstate.Generation) {
	now, resting := restOf(state, g)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	// Those that were dropped are forgotten once they are half of all.
	if r.at == nil || len(r.at) > 2*len(state.Generations) {
		r.at = map[model.GenerationID]rest{}
	}
	if resting {
		r.at[g.ID] = now
	}
}

// holds reports whether the last refresh still covers all that a generation has in the store.
func (r *refreshed) holds(state *raftstate.State, g *raftstate.Generation) bool {
	now, resting := restOf(state, g)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return resting && r.at[g.ID] == now
}
