package worker

import (
	"hash/maphash"
	"sync"
	"time"

	"waldex/internal/model"
)

// LeftOut remembers when a term sent nothing, since the target was right already. A copy's own version
// does not show a change that was undone before it was written. Documents share the places of a fixed
// table, so an answer may be too late, and is never too early. The zero value is ready.
type LeftOut struct {
	mutex  sync.Mutex
	times  [1 << 15]time.Time
	counts map[model.GenerationID]int64
}

var leftOutSeed = maphash.MakeSeed()

func (l *LeftOut) place(generation model.GenerationID, id model.DocumentID) *time.Time {
	return &l.times[(maphash.String(leftOutSeed, string(id))+uint64(generation))%uint64(len(l.times))]
}

// Note must come before the page's marks are cleared.
func (l *LeftOut) Note(generation model.GenerationID, id model.DocumentID) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.counts == nil {
		l.counts = map[model.GenerationID]int64{}
	}
	l.counts[generation]++
	*l.place(generation, id) = time.Now()
}

// Count is how often a generation's documents were left out.
func (l *LeftOut) Count(generation model.GenerationID) int64 {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.counts[generation]
}

// Since reports whether a document may have been left out at or after a moment.
func (l *LeftOut) Since(generation model.GenerationID, id model.DocumentID, moment time.Time) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return !l.place(generation, id).Before(moment)
}
