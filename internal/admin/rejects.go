package admin

import (
	"cmp"
	"errors"

	"waldex/internal/model"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// IndexRejects is the first of an index's rejects, by id.
type IndexRejects struct {
	Name       string         `json:"name"`
	Generation string         `json:"generation"`
	Target     string         `json:"target"`
	Total      int64          `json:"total"`
	Rejects    []model.Reject `json:"rejects"`
	// SharedIDs are the first ids that several rows hold.
	SharedIDs []model.DocumentID `json:"shared_ids"`
}

// Rejects lists those of an index, or of each for "", as this member knows them.
func Rejects(store *raftstate.Store, index string, limit int) ([]IndexRejects, error) {
	view, err := store.View()
	if err != nil {
		return nil, err
	}
	defer view.Close()
	generations, err := findGenerations(view.State, index)
	lists := []IndexRejects{}
	for _, g := range generations {
		list := IndexRejects{
			Name: g.Alias(), Generation: g.Name(), Target: g.Target,
			Total: view.Work[g.ID].Notes[raftstate.Rejected], SharedIDs: []model.DocumentID{},
		}
		shared, errShared := view.Notes(g.ID, raftstate.Shared, limit)
		for _, note := range shared {
			list.SharedIDs = append(list.SharedIDs, note.ID)
		}
		rejects, errRejects := view.Notes(g.ID, raftstate.Rejected, limit)
		for i, reject := range rejects {
			if key, unnamed := reject.ID.Unnamed(); unnamed {
				rejects[i].ID, rejects[i].Reason = "", "row "+cmp.Or(key, `""`)+": "+reject.Reason
			}
		}
		list.Rejects = rejects
		lists, err = append(lists, list), errors.Join(err, errShared, errRejects)
	}
	return lists, err
}

// RetryRejects has the rejects of an index, or of each for "", written again, and counts them.
func (a *Admin) RetryRejects(index string) (retried int64, err error) {
	state := a.term.State()
	generations, err := findGenerations(state, index)
	for _, g := range generations {
		retried += state.Work[g.ID].Notes[raftstate.Rejected]
		err = errors.Join(err, a.term.Propose(&raftstate.RetryRejects{Generation: g.ID}))
	}
	return retried, err
}

// findGenerations gives those of an index, or of each for "", that are written to.
func findGenerations(state *raftstate.State, index string) (generations []*raftstate.Generation, err error) {
	lines, err := worker.FindLines(state, index)
	for _, line := range lines {
		generations = append(generations, line.Main)
		if line.Candidate != nil {
			generations = append(generations, line.Candidate)
		}
	}
	return generations, err
}
