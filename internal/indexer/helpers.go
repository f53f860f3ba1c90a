package indexer

import (
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"

	"waldex/assembler"
	"waldex/internal/model"
	"waldex/raftstate"
)

const (
	// leastShare is the fewest documents that are worth another core and its cold cache.
	leastShare = 250
	// A page that took over diskRead to find each root has waited for the disk, and so will its joins.
	// Helpers then need no cores of their own, and pay from leastDiskShare documents on.
	diskRead       = 50 * time.Microsecond
	leastDiskShare = 16
	// mostHelpers of each kind bounds the memory that they take, since each builds a document of its own.
	mostHelpers = 3
)

// helpers are lent to whichever lanes have large or slow pages.
type helpers struct{ forCores, forDisk *semaphore.Weighted }

// newHelpers leaves half of the cores to the stream, the store and the sink, and one to the lane itself.
func newHelpers() helpers {
	spareCores := min(max(runtime.GOMAXPROCS(0)/2-1, 0), mostHelpers)
	return helpers{semaphore.NewWeighted(int64(spareCores)), semaphore.NewWeighted(mostHelpers)}
}

// assemble builds a page's documents, with the helpers that are free now.
func (h helpers) assemble(view *raftstate.View, page assembler.Collector, collecting time.Duration, visit func(model.Document) error) error {
	free, share := h.forCores, leastShare
	if collecting > diskRead*time.Duration(page.Len()) {
		free, share = h.forDisk, leastDiskShare
	}
	var forks []assembler.Rows
	for len(forks) < page.Len()/share-1 && free.TryAcquire(1) {
		forks = append(forks, view.Fork())
	}
	defer free.Release(int64(len(forks)))
	return page.Documents(visit, forks...)
}
