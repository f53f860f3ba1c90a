package search

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"waldex/sink"
)

// epochAlias takes the writes of an epoch. The single one of format 1 has epoch 0.
func epochAlias(g sink.Generation, epoch uint64) string {
	if epoch == 0 {
		return writeAlias(g)
	}
	return fmt.Sprintf("%s_%d", writeAlias(g), epoch)
}

// epochOf reports whether a name is one of the generation's write aliases.
func epochOf(g sink.Generation, name string) (epoch uint64, is bool) {
	suffix, is := strings.CutPrefix(name, writeAlias(g))
	if !is || suffix == "" {
		return 0, is
	}
	epoch, err := strconv.ParseUint(suffix[1:], 10, 64)
	return epoch, err == nil && name == epochAlias(g, epoch)
}

// deleteAlias never changes. Deletes ignore require_alias, and would make an index under
// the name of a past epoch.
func deleteAlias(g sink.Generation) string { return g.PrivateName("delete") }

// lastingAlias is the one that the index has from its making on, and that takes deletes.
func lastingAlias(g sink.Generation) string {
	if g.Fence == nil {
		return writeAlias(g)
	}
	return deleteAlias(g)
}

// owns reports whether a name is one of the aliases that only waldex uses.
func owns(g sink.Generation, name string) bool {
	_, writes := epochOf(g, name)
	return writes || name == deleteAlias(g)
}

// Epochs lists those of the index's write aliases.
func (c *Cluster) Epochs(ctx context.Context, gen sink.Generation) (epochs []uint64, err error) {
	defer public(&err, "replace the write alias of "+gen.Name())
	index, err := c.ours(ctx, gen)
	if err != nil {
		return nil, err
	}
	return index.epochs(gen), nil
}

func (d *description) epochs(gen sink.Generation) (epochs []uint64) {
	for name := range d.Aliases {
		if epoch, is := epochOf(gen, name); is {
			epochs = append(epochs, epoch)
		}
	}
	return epochs
}

// SwapEpochs gives the index a new write alias in place of the old ones.
func (c *Cluster) SwapEpochs(ctx context.Context, gen sink.Generation, old []uint64, next uint64) (err error) {
	defer public(&err, "replace the write alias of "+gen.Name())
	return c.changeAliases(ctx, append(removeWriteAliases(gen, old), aliasOptions{}.add(gen.Name(), epochAlias(gen, next))))
}

func removeWriteAliases(gen sink.Generation, epochs []uint64) (actions []object) {
	for _, epoch := range epochs {
		actions = append(actions, object{"remove": object{"index": gen.Name(), "alias": epochAlias(gen, epoch), "must_exist": true}})
	}
	return actions
}
