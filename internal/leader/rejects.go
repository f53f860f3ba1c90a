package leader

import (
	"cmp"
	"context"
	"errors"

	"waldex/internal/model"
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
func (l *Leader) Rejects(index string, limit int) ([]IndexRejects, error) {
	view, err := l.config.Store.View()
	if err != nil {
		return nil, err
	}
	defer view.Close()
	generations, err := findGenerations(view.State, index)
	lists := []IndexRejects{}
	for _, g := range generations {
		list := IndexRejects{
			Name: g.Alias(), Generation: nameOf(g), Target: g.Target,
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
func (l *Leader) RetryRejects(ctx context.Context, index string) (retried int64, err error) {
	err = l.leading(ctx, func(_ context.Context, t *tenure) error {
		state := t.Store.State()
		generations, err := findGenerations(state, index)
		for _, g := range generations {
			retried += state.Work[g.ID].Notes[raftstate.Rejected]
			err = errors.Join(err, t.propose(&raftstate.RetryRejects{Generation: g.ID}))
		}
		return err
	})
	return retried, err
}
