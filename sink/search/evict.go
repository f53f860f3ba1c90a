package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"waldex/internal/model"
	"waldex/sink"
)

const (
	// gcDeletes is how long the engine remembers the version of a deleted document, and
	// forgetAtOnce its value during an eviction.
	gcDeletes    = "index.gc_deletes"
	forgetAtOnce = "0s"
	// forgetPatience outlasts the default of a minute.
	forgetPatience = 90 * time.Second
	forgetPoll     = 250 * time.Millisecond
)

// Evict deletes the copies, or the memory of deleted ones, whose version is above the
// present one, so that a write at the next version is taken. The caller must have them
// written again, and repeat a call that did not end well.
//
// A version can only be lowered once the engine has forgotten the delete, so it is told to
// forget at once, for a moment. Hard deletes without a [sink.Fence] depend on that memory, and
// there Evict waits for it to lapse.
func (c *Cluster) Evict(ctx context.Context, gen sink.Generation, addresses []sink.Address, present func() model.Version) (err error) {
	defer public(&err, "remove documents of "+gen.Name()+" whose version is too high")
	index, err := c.ours(ctx, gen)
	if err != nil {
		return err
	}
	if addresses, err = c.lower(ctx, gen, addresses, present); err != nil || len(addresses) == 0 {
		return err
	}
	if gen.Fence != nil || !gen.Plan.HardDeletes {
		evictions := c.evictionsOf(gen)
		evictions.Add(1)
		defer func() {
			evictions.Add(-1)
			// Should this fail, or the leader die first, the next look at the index does the same.
			err = errors.Join(err, c.requireOurs(context.WithoutCancel(ctx), gen))
		}()
		if err := c.forgetDeletes(ctx, gen, index); err != nil {
			return err
		}
	}
	for began := time.Now(); len(addresses) > 0; {
		if time.Since(began) > forgetPatience {
			return fmt.Errorf("%s still remembers the versions of %d", c.engine.Title(), len(addresses))
		}
		time.Sleep(forgetPoll)
		if addresses, err = c.lower(ctx, gen, addresses, present); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) evictionsOf(gen sink.Generation) *atomic.Int32 {
	count, _ := c.evictions.LoadOrStore(writeAlias(gen), new(atomic.Int32))
	return count.(*atomic.Int32)
}

// forgetDeletes first notes gc_deletes in the stamp, since a template or a person may have set it.
func (c *Cluster) forgetDeletes(ctx context.Context, gen sink.Generation, index *description) error {
	m, _ := index.meta()
	if usual := index.Settings.Index.GCDeletes; usual != forgetAtOnce && usual != m.GCDeletes {
		if err := c.restamp(ctx, gen, func(m *meta) { m.GCDeletes = usual }); err != nil {
			return err
		}
	}
	return c.change(ctx, http.MethodPut, pathOf(gen.Name())+"/_settings", object{gcDeletes: forgetAtOnce})
}

// leftForgetting reports whether an eviction that is no longer under way has left gc_deletes lowered.
func (c *Cluster) leftForgetting(gen sink.Generation, index *description) bool {
	if index.Settings.Index.GCDeletes != forgetAtOnce || gen.Plan == nil || c.evictionsOf(gen).Load() > 0 {
		return false
	}
	user, _ := flatSettings(gen.Plan.Settings) // The index was made from them.
	return unquoted(user[gcDeletes]) != forgetAtOnce
}

// rememberDeletes undoes forgetDeletes.
func (c *Cluster) rememberDeletes(ctx context.Context, gen sink.Generation, index *description) error {
	user, _ := flatSettings(gen.Plan.Settings)
	var usual any = user[gcDeletes]
	if m, _ := index.meta(); user[gcDeletes] == nil && m.GCDeletes != "" {
		usual = m.GCDeletes
	}
	return c.change(ctx, http.MethodPut, pathOf(gen.Name())+"/_settings", object{gcDeletes: usual})
}

// copyVersion is the version of what lies at an address, which is 0 for nothing.
type copyVersion struct {
	Version model.Version `json:"_version"`
	SeqNo   int64         `json:"_seq_no"`
	Term    int64         `json:"_primary_term"`
	Error   *exception    `json:"error"`
}

// lower deletes each copy that is above the present version, or else tries to replace the
// memory of one. It gives the addresses that are not known to be free.
func (c *Cluster) lower(ctx context.Context, gen sink.Generation, addresses []sink.Address, present func() model.Version) (blocked []sink.Address, err error) {
	found, err := c.versionsAt(ctx, gen, addresses)
	if err != nil {
		return nil, err
	}
	var body []byte
	var sent []int
	unguarded := false
	version := present()
	for i, at := range addresses {
		switch s := found[i]; {
		case s.Version == 0:
			body = appendAction(body, "delete", "", at, version, "external_gte")
		case s.Version <= version:
			continue
		case s.Version == model.MaxVersion: // which no delete by sequence number can exceed
			body = appendAction(body, "delete", "", at, s.Version, "external_gte")
			unguarded = true
		default:
			// At the copy's version, a late repeat of this would delete its successor.
			body = fmt.Appendf(appendAddress(body, "delete", "", at), `,"if_seq_no":%d,"if_primary_term":%d}}`+"\n", s.SeqNo, s.Term)
		}
		sent = append(sent, i)
	}
	if sent == nil {
		return nil, nil
	}
	results, err := c.sendDeletes(ctx, gen, body, len(sent), unguarded)
	for n, result := range results {
		if failure := result.failure(gen); failure != nil {
			return nil, failure
		} else if i := sent[n]; result.Status == http.StatusConflict || found[i].Version > 0 {
			blocked = append(blocked, addresses[i])
		}
	}
	return blocked, err
}

// sendDeletes gives the answer to each of n deletes. If they are unguarded, a late repeat
// could delete a successor, so they go through a write alias that is gone by then.
func (c *Cluster) sendDeletes(ctx context.Context, gen sink.Generation, body []byte, n int, unguarded bool) ([]result, error) {
	var reply []byte
	var err error
	items := n
	if unguarded && gen.Fence != nil {
		// Deletes alone would make an index under the alias's name. With a write, the request demands the alias.
		body, items = append(body, probe...), n+1
		err = c.Once(ctx, gen, func(epoch uint64) (err error) {
			reply, err = c.send(ctx, bulkCall(epochAlias(gen, epoch), body))
			return err
		})
	} else {
		reply, err = c.send(ctx, bulkCall(lastingAlias(gen), body))
	}
	if err != nil {
		return nil, err
	}
	results, err := c.parseResults(reply, items)
	return results[:min(n, len(results))], err
}

func (c *Cluster) versionsAt(ctx context.Context, gen sink.Generation, addresses []sink.Address) ([]copyVersion, error) {
	var docs []json.RawMessage
	for _, at := range addresses {
		doc := sink.AppendString([]byte(`{"_id":`), string(at.ID))
		if at.Routing != "" {
			doc = sink.AppendString(append(doc, `,"routing":`...), at.Routing)
		}
		docs = append(docs, append(doc, '}'))
	}
	var reply struct{ Docs []copyVersion }
	if err := c.ask(ctx, http.MethodPost, pathOf(gen.Name())+"/_mget"+c.engine.onPrimary("_source=false"), object{"docs": docs}, &reply); err != nil {
		return nil, err
	} else if len(reply.Docs) != len(docs) {
		return nil, errGarbled
	}
	if i := slices.IndexFunc(reply.Docs, func(s copyVersion) bool { return s.Error != nil }); i >= 0 {
		return nil, &refusal{engine: c.engine, status: http.StatusServiceUnavailable, exception: *reply.Docs[i].Error}
	}
	return reply.Docs, nil
}
