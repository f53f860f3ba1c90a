package indexer

import (
	"runtime"

	"golang.org/x/sync/semaphore"

	"waldex/assembler"
	"waldex/internal/model"
	"waldex/raftstate"
)

const (
	// leastShare is the fewest documents that are worth another core and its cold cache.
	leastShare = 250
	// mostSpareCores bounds the memory that they take, since each builds a document of its own.
	mostSpareCores = 3
)

// spareCores are lent to whichever lanes have large pages.
type spareCores struct{ free *semaphore.Weighted }

// newSpareCores leaves half of the cores to the stream, the store and the sink, and one to the lane itself.
func newSpareCores() spareCores {
	return spareCores{semaphore.NewWeighted(int64(min(max(runtime.GOMAXPROCS(0)/2-1, 0), mostSpareCores)))}
}

// assemble builds a page's documents, with the cores that are free now.
func (c spareCores) assemble(view *raftstate.View, page assembler.Collector, visit func(model.Document) error) error {
	var helpers []assembler.Rows
	for len(helpers) < page.Len()/leastShare-1 && c.free.TryAcquire(1) {
		helpers = append(helpers, view.Fork())
	}
	defer c.free.Release(int64(len(helpers)))
	return page.Documents(visit, helpers...)
}
