package worker

import (
	"hash/maphash"
	"sync"

	"waldex/internal/model"
)

// LeftOut remembers the versions at which a term sent nothing, since the target was right already. A copy's own
// version does not show a change that was undone before it was written. Documents share the places of a
// fixed table, so an answer may be too high, and is never too low. The zero value is ready.
type LeftOut struct {
	mutex    sync.Mutex
	versions [1 << 16]model.Version
	counts   map[model.GenerationID]int64
}

var leftOutSeed = maphash.MakeSeed()

func (l *LeftOut) place(generation model.GenerationID, id model.DocumentID) *model.Version {
	return &l.versions[(maphash.String(leftOutSeed, string(id))+uint64(generation))%uint64(len(l.versions))]
}

// Note must come before the page's marks are cleared.
func (l *LeftOut) Note(generation model.GenerationID, id model.DocumentID, version model.Version) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	place := l.place(generation, id)
	*place = max(*place, version)
	if l.counts == nil {
		l.counts = map[model.GenerationID]int64{}
	}
	l.counts[generation]++
}

// Count is how often a generation's documents were left out.
func (l *LeftOut) Count(generation model.GenerationID) int64 {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.counts[generation]
}

// Last is zero for a document of which nothing was left out.
func (l *LeftOut) Last(generation model.GenerationID, id model.DocumentID) model.Version {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return *l.place(generation, id)
}
