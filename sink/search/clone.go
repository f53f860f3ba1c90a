package search

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"waldex/internal/model"
	"waldex/sink"
)

// copySuffix names the clone of an index whose name waldex takes.
const copySuffix = "_before_waldex"

var errCopyExists = errors.New("an earlier clone is there, and is no current copy")

// displace clones the indexes that must give way, and then changes the aliases.
// If that cannot be, their writers get them back.
func (c *Cluster) displace(ctx context.Context, p *pointing) (err error) {
	var blocked []string
	for _, name := range p.displaced {
		mark := cloneMark(name, p.indexes[name])
		p.actions = append(p.actions, removeAlias(name+copySuffix, mark))
		if err = c.keepCopy(ctx, name, mark); !errors.Is(err, errCopyExists) {
			blocked = append(blocked, name)
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		err = c.changeAliases(ctx, p.actions)
	}
	var reason string
	switch r, is := errors.AsType[*refusal](err); {
	case errors.Is(err, errCopyExists):
		reason = err.Error()
	case is && (r.status == http.StatusBadRequest || r.status == http.StatusForbidden) && !r.has("resource_already_exists_exception"):
		reason = r.Error() + ": " + r.reasons()
	default:
		return err
	}
	fix := "Remove the cause, delete or rename any NAME" + copySuffix + ", and run `waldex swap --replace` again. Searches go where they went."
	// A block that was there already may be that of an earlier attempt, so it goes too.
	for _, name := range blocked {
		if c.change(ctx, http.MethodPut, pathOf(name)+"/_settings", object{"index.blocks.write": nil}) != nil {
			fix += " " + sink.Printable(name) + " may still refuse writes: set its index.blocks.write to null."
		}
	}
	return &model.Problem{Code: sink.CodeReplaceRefused, Message: sink.Printable(strings.Join(p.displaced, ", ")) + " cannot be cloned and deleted: " + reason, Fix: fix}
}

// cloneMark is an alias that says which index a clone is of, until that is deleted. Elasticsearch
// drops index.resize.source.uuid as soon as the clone's shards have started.
func cloneMark(name string, original *description) string {
	sum := sha256.Sum256([]byte(original.Settings.Index.UUID))
	return fmt.Sprintf("%s%s_%x", name, copySuffix, sum[:4])
}

// keepCopy blocks writes to an index and clones it, and returns once the clone
// has every shard.
func (c *Cluster) keepCopy(ctx context.Context, name, mark string) error {
	clone := name + copySuffix
	var indexes map[string]struct{ Aliases, Settings object }
	path := pathOf(name+","+clone) + "?flat_settings=true&ignore_unavailable=true&filter_path=*.aliases,*.settings"
	if err := c.ask(ctx, http.MethodGet, path, nil, &indexes); err != nil {
		return err
	}
	switch earlier, exists := indexes[clone]; {
	case !exists:
		// This form of the block waits for the writes under way.
		if err := c.change(ctx, http.MethodPut, pathOf(name)+"/_block/write", nil); err != nil {
			return err
		}
		options := object{"settings": object{"index.blocks.write": nil}, "aliases": object{mark: object{}}}
		if err := c.change(ctx, http.MethodPost, pathOf(name)+"/_clone"+pathOf(clone), options); err != nil {
			return err
		}
	case earlier.Aliases[mark] == nil || indexes[name].Settings["index.blocks.write"] != "true":
		return fmt.Errorf("%s: %w", sink.Printable(clone), errCopyExists)
	}
	var reply struct {
		Shards shardCount `json:"_shards"`
	}
	if err := c.ask(ctx, http.MethodGet, pathOf(clone)+"/_count", nil, &reply); err != nil {
		return err
	}
	if reply.Shards.Successful < reply.Shards.Total {
		return errors.New("the copy " + clone + " is not whole yet")
	}
	return nil
}
