package sink

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"waldex/internal/model"
)

// copySuffix names the clone of an index whose name waldex takes.
const copySuffix = "_before_waldex"

// CodeReplaceRefused is the Problem of a Point whose Replace is not to be tried again unasked.
const CodeReplaceRefused = "replace_refused"

// displace clones the indexes that must give way, and then changes the aliases.
// If OpenSearch will not have that, their writers get them back.
func (c *Cluster) displace(ctx context.Context, p *pointing) (err error) {
	var blocked []string
	for _, name := range p.displaced {
		var ourBlock bool
		if ourBlock, err = c.keepCopy(ctx, name); ourBlock {
			blocked = append(blocked, name)
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		err = c.changeAliases(ctx, p.actions)
	}
	r, is := errors.AsType[*refusal](err)
	if !is || r.status != http.StatusBadRequest && r.status != http.StatusForbidden || r.has("resource_already_exists_exception") {
		return err
	}
	for _, name := range blocked {
		if err := c.change(ctx, http.MethodPut, pathOf(name)+"/_settings", object{"index.blocks.write": nil}); err != nil {
			return err
		}
	}
	return &model.Problem{
		Code: CodeReplaceRefused, Message: "OpenSearch will not clone or delete " + printable(strings.Join(p.displaced, ", ")) + ": " + r.reasons(),
		Fix: "Searches go where they went, and waldex has lifted its write block. Mend the cause, and run `waldex swap --replace` again.",
	}
}

// keepCopy blocks writes to an index and clones it, and returns once the clone
// has every shard. A block that it finds without a clone is not ours.
func (c *Cluster) keepCopy(ctx context.Context, name string) (ourBlock bool, err error) {
	clone := name + copySuffix
	var indexes map[string]struct{ Settings map[string]any }
	path := pathOf(name+","+clone) + "/_settings/index.uuid,index.blocks.write,index.resize.source.uuid?flat_settings=true&ignore_unavailable=true"
	if err := c.ask(ctx, http.MethodGet, path, nil, &indexes); err != nil {
		return false, err
	}
	original, earlier := indexes[name].Settings, indexes[clone].Settings
	ourBlock = earlier != nil || original["index.blocks.write"] != "true"
	switch {
	case earlier == nil:
		// This form of the block waits for the writes under way.
		if err := c.change(ctx, http.MethodPut, pathOf(name)+"/_block/write", nil); err != nil {
			return false, err
		}
		if err := c.change(ctx, http.MethodPost, pathOf(name)+"/_clone"+pathOf(clone), object{"settings": object{"index.blocks.write": nil}}); err != nil {
			return ourBlock, err
		}
	case earlier["index.resize.source.uuid"] != original["index.uuid"] || original["index.blocks.write"] != "true":
		return false, &model.Problem{
			Code: "copy_exists", Message: "index " + clone + " is there already, and is no current copy of " + name,
			Fix: "Delete it, or clone it under another name and delete it. waldex then goes on.",
		}
	}
	var reply struct {
		Shards shardCount `json:"_shards"`
	}
	if err := c.ask(ctx, http.MethodGet, pathOf(clone)+"/_count", nil, &reply); err != nil {
		return ourBlock, err
	}
	if reply.Shards.Successful < reply.Shards.Total {
		return ourBlock, errors.New("the copy " + clone + " is not whole yet")
	}
	return ourBlock, nil
}
