package sink

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// EpochLog is where a leader records the epochs of a generation's write alias. Both
// methods fail for one that has been deposed.
type EpochLog interface {
	// Begin records and gives an epoch that is above the given one and all that it gave before.
	Begin(above uint64) (epoch uint64, err error)
	// Confirm returns once no other leader can have begun an epoch before the call.
	Confirm() error
}

// unlogged is an EpochLog's error, which no retry within the term mends.
type unlogged struct{ error }

func (u unlogged) Unwrap() error { return u.error }

func (g Generation) epochAlias(epoch uint64) string {
	return fmt.Sprintf("%s_%d", g.writeAlias(), epoch)
}

// epochOf reports whether a name is one of the generation's write aliases. The single
// one of format 1 has epoch 0.
func (g Generation) epochOf(name string) (epoch uint64, is bool) {
	suffix, is := strings.CutPrefix(name, g.writeAlias())
	if !is || suffix == "" {
		return 0, is
	}
	epoch, err := strconv.ParseUint(suffix[1:], 10, 64)
	return epoch, err == nil && name == g.epochAlias(epoch)
}

// deleteAlias never changes. Deletes ignore require_alias, and would make an index under
// the name of a past epoch.
func (g Generation) deleteAlias() string { return g.privateAlias("delete") }

// lastingAlias is the one that the index has from its making on, and that takes deletes.
func (g Generation) lastingAlias() string {
	if g.Fence == nil {
		return g.writeAlias()
	}
	return g.deleteAlias()
}

// owns reports whether a name is one of the aliases that only waldex uses.
func (g Generation) owns(name string) bool {
	_, writes := g.epochOf(name)
	return writes || name == g.deleteAlias()
}

// ShutOut replaces the write alias, if a write of unknown outcome or another leader may
// have used it. No such write gets into OpenSearch afterwards.
func (c *Cluster) ShutOut(ctx context.Context, gen Generation) (err error) {
	defer public(&err, "replace the write alias of "+gen.Name())
	return c.shutOut(ctx, gen)
}

func (c *Cluster) shutOut(ctx context.Context, gen Generation) error {
	f := gen.Fence
	if f == nil {
		return nil
	}
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !f.endEpoch() {
		return nil
	}
	alias, first, err := c.beginEpoch(ctx, gen)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.alias = alias
	if !first {
		f.calmAt = time.Now().Add(linger)
	}
	return nil
}

// endEpoch gives up an alias that is in doubt, and reports whether a new one is due.
func (f *Fence) endEpoch() (due bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.doubted {
		f.alias, f.doubted = "", false
	}
	return f.alias == ""
}

// beginEpoch gives the index a new write alias in place of all others, and says whether
// the index has had none before.
//
// The epoch is logged after the old aliases were read, so a later leader removes them
// after that too. With must_exist, a deposed leader's swap then fails however late it comes.
func (c *Cluster) beginEpoch(ctx context.Context, gen Generation) (alias string, first bool, err error) {
	index, err := c.ours(ctx, gen)
	if err != nil {
		return "", false, err
	}
	actions, highest := removeWriteAliases(gen, index)
	epoch, err := gen.Fence.log.Begin(highest)
	if err != nil {
		return "", false, unlogged{err}
	}
	alias, first = gen.epochAlias(epoch), epoch == 1 && actions == nil
	if err := c.changeAliases(ctx, append(actions, aliasOptions{}.add(gen.Name(), alias))); err != nil {
		return "", false, err
	}
	// With no old alias, nothing stopped a deposed leader from adding this one.
	if err := gen.Fence.log.Confirm(); err != nil {
		return "", false, unlogged{err}
	}
	return alias, first, nil
}

func removeWriteAliases(gen Generation, index *description) (actions []object, highest uint64) {
	for name := range index.Aliases {
		if epoch, is := gen.epochOf(name); is {
			actions = append(actions, object{"remove": object{"index": gen.Name(), "alias": name, "must_exist": true}})
			highest = max(highest, epoch)
		}
	}
	return actions, highest
}

// final reports whether an error in taking off ends the batch.
func final(err error) bool {
	return errors.Is(err, ErrOutdated) || errors.Is(err, ErrIndexMissing) || errors.As(err, new(unlogged))
}
