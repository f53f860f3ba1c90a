package leader

import (
	"context"
	"sync"

	"waldex/internal/model"
	"waldex/internal/worker"
)

// setup is a Config for as long as it is the member's.
type setup struct {
	Config
	// current ends when another takes its place.
	current context.Context
	replace context.CancelFunc
	// inUse is held while workers run with it.
	inUse worker.Mutex
}

func newSetup(config Config) *setup {
	s := &setup{Config: config}
	s.current, s.replace = context.WithCancel(context.Background())
	return s
}

// Replace has the member work with other servers. If it leads, its workers stop and
// start again as they do between two terms, but it goes on leading. When Replace
// returns, the servers of the last Config may be closed.
func (l *Leader) Replace(config Config) {
	last := l.setup.Swap(newSetup(config))
	last.replace()
	last.inUse.Lock()
	defer last.inUse.Unlock()
}

// gate is a term as one set of workers sees it: over once they are told to stop. So
// what they get into the log is a prefix of what they propose, as with a leader that is deposed.
type gate struct {
	Raft
	open context.Context
	// proposing is held from the look at open until the entry has its place.
	proposing sync.Mutex
}

func (g *gate) Propose(entry []byte) (wait func() error) {
	g.proposing.Lock()
	defer g.proposing.Unlock()
	if g.open.Err() != nil {
		return func() error { return model.ErrNotLeader }
	}
	return g.Raft.Propose(entry)
}

func (g *gate) Verify() error {
	if err := g.Raft.Verify(); err != nil || g.open.Err() == nil {
		return err
	}
	return model.ErrNotLeader
}

// settle returns, once the gate has closed, when the store has all that went through it.
func (g *gate) settle(term Term) {
	g.proposing.Lock()
	defer g.proposing.Unlock()
	term.Settle()
}
