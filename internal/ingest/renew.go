package ingest

import (
	"context"

	"waldex/internal/model"
	"waldex/raftstate"
)

// Postgres decodes a transaction with the catalog that it began with, and older minor
// versions go on using what they cached of that; see replication.Server.StaleCaches.
// Every change of the catalog that matters to the stream also calls for a load. So on
// such a server a load starts only under a walsender that began after the end of each
// transaction that was open when the load was called for. That takes no lock.

// renewal asks for a walsender that starts after a position, for the loads up to an entry.
type renewal struct {
	entry uint64
	after model.LSN
}

// renew ends the session. The next one serves every load that is wanted now.
func (l *loader) renew(ctx context.Context) error {
	entry := l.term.State().Applied
	after, err := l.awaitVisible(ctx)
	if err != nil {
		return err
	}
	select {
	case l.connection.renewals <- renewal{entry: entry, after: after}:
		<-ctx.Done()
	case <-ctx.Done():
	}
	return raftstate.ErrStale
}

func (p *pipe) renewOnRequest(ctx context.Context, c *connection) error {
	select {
	case request := <-c.renewals:
		p.renewed.Store(request.entry)
		p.term.Logger.Info("opening the stream again, since this minor version of Postgres may miss a change of the catalog", "source", p.name)
		return p.endAfter(ctx, request.after)
	case <-ctx.Done():
		return nil
	}
}

// endAfter ends the stream once the next will start at a confirmed position or later.
func (p *pipe) endAfter(ctx context.Context, confirmed model.LSN) error {
	if err := p.conn.AwaitConfirmed(ctx, confirmed); err != nil {
		return err
	}
	return raftstate.ErrStale
}
