package search

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/sink"
)

// Create makes the generation's index, set up for a build, unless it is there,
// and gives its [sink.Found.Identity]. It gives [sink.ErrTaken] if another has the name.
func (c *Cluster) Create(ctx context.Context, gen sink.Generation) (identity string, err error) {
	if err := c.supported.check(func() error { return c.Check(ctx) }); err != nil {
		return "", err
	}
	defer public(&err, "create index "+gen.Name())
	// Whatever the answer, the stamp tells whether the index is there, from this or an earlier attempt.
	failure := c.create(ctx, gen)
	index, err := c.inspect(ctx, gen)
	if err == nil && index == nil && refused(failure, "invalid_alias_name_exception") {
		// A late delete had made an index under a private alias's name, which inspect has removed.
		failure = c.create(ctx, gen)
		index, err = c.inspect(ctx, gen)
	}
	switch {
	case err != nil:
		return "", err
	case index == nil:
		return "", cmp.Or(asDefinitionProblem(failure), sink.ErrIndexMissing)
	case !index.belongsTo(gen):
		return "", sink.ErrTaken
	}
	return index.identity(), c.withholdAliases(ctx, gen, index)
}

func (c *Cluster) create(ctx context.Context, gen sink.Generation) error {
	settings, err := c.newSettings(ctx, gen.Plan)
	if err != nil {
		return err
	}
	mappings, err := c.stampedMappings(gen, nil)
	if err != nil {
		return err
	}
	attempts := buildSettings(settings)
	err = c.readsTemplates.check(func() error {
		_, err := c.templateSettings(ctx, gen.Name())
		return err
	})
	if errors.Is(err, errNotAllowed) {
		attempts = attempts[len(attempts)-1:] // what a template sets could not be put back
	} else if err != nil {
		return err
	}
	for _, attempt := range attempts {
		err = c.ask(ctx, http.MethodPut, pathOf(gen.Name()),
			object{"settings": attempt, "mappings": mappings, "aliases": object{lastingAlias(gen): object{}}}, nil)
		r, ok := errors.AsType[*refusal](err)
		if !ok || r.status != http.StatusBadRequest {
			break
		}
		if r.has("resource_already_exists_exception") {
			return nil
		}
		if r.has("invalid_index_name_exception") && strings.Contains(r.Reason, "already exists as alias") {
			return sink.ErrTaken
		}
	}
	return err
}

// stampedMappings keeps whatever else the user put in _meta.
func (c *Cluster) stampedMappings(gen sink.Generation, withheld []templateAlias) (map[string]json.RawMessage, error) {
	mappings, all := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	err := json.Unmarshal(c.mappings(gen.Plan), &mappings)
	if given := mappings["_meta"]; given != nil && string(given) != "null" {
		err = json.Unmarshal(given, &all)
	}
	if err != nil {
		return nil, notAnObject("mappings or mappings._meta")
	}
	if all["waldex"], err = json.Marshal(meta{Stamp: gen.Stamp, Format: formatOf(gen), Alias: gen.Alias, Generation: gen.Number, TemplateAliases: withheld}); err != nil {
		return nil, err
	}
	mappings["_meta"], err = json.Marshal(all)
	return mappings, err
}

// restamp changes _meta.waldex, and nothing else in _meta.
func (c *Cluster) restamp(ctx context.Context, gen sink.Generation, change func(*meta)) error {
	var indexes map[string]struct {
		Mappings struct {
			Meta map[string]json.RawMessage `json:"_meta"`
		}
	}
	path := pathOf(gen.Name()) + "/_mapping"
	if err := c.ask(ctx, http.MethodGet, path, nil, &indexes); err != nil {
		return err
	}
	all := indexes[gen.Name()].Mappings.Meta
	var index description
	index.Mappings.Meta.Waldex = all["waldex"]
	if index.readStamp(); !index.belongsTo(gen) {
		return sink.ErrIndexMissing
	}
	m, _ := index.meta()
	change(&m)
	all["waldex"], _ = json.Marshal(m) // It came from JSON.
	return c.change(ctx, http.MethodPut, path, object{"_meta": all})
}

// Examine says what has the generation's name, in one request while all is well.
// It also takes the generation's private aliases from other indexes, removes an index
// that a delete made under such a name, and finishes what an eviction has left.
// It never makes the write alias of an epoch: a deposed leader could use that.
func (c *Cluster) Examine(ctx context.Context, gen sink.Generation) (found sink.Found, err error) {
	defer public(&err, "examine index "+gen.Name())
	index, err := c.inspect(ctx, gen)
	if err == nil && index == nil {
		err = c.confirmMissing(ctx, gen.Name())
	}
	found = sink.Found{Exists: index != nil, Ours: index.belongsTo(gen)}
	if found.Ours {
		found.Identity = index.identity()
	}
	return found, err
}

// inspect does the work of Examine, and gives the index as it was before, or nil.
func (c *Cluster) inspect(ctx context.Context, gen sink.Generation) (*description, error) {
	indexes, err := c.describe(ctx, inspectedNames(gen)...)
	if err != nil {
		return nil, err
	}
	index := indexes[gen.Name()]
	if actions := aliasRepairs(gen, indexes); len(actions) > 0 {
		err = c.changeAliases(ctx, actions)
	}
	if err != nil || !index.belongsTo(gen) {
		return index, err
	}
	if index.stamp.Format < formatOf(gen) {
		err = c.restamp(ctx, gen, func(m *meta) { m.Format = formatOf(gen) })
	}
	if err == nil && c.leftForgetting(gen, index) {
		err = c.rememberDeletes(ctx, gen, index)
	}
	return index, err
}

func inspectedNames(gen sink.Generation) []string {
	return []string{gen.Name(), writeAlias(gen), deleteAlias(gen)}
}

// aliasRepairs gives the actions that leave the private aliases on the generation's own index alone.
func aliasRepairs(gen sink.Generation, indexes map[string]*description) []object {
	name := gen.Name()
	index := indexes[name]
	ours := index.belongsTo(gen)
	var actions []object
	for otherName, other := range indexes {
		if owns(gen, otherName) {
			actions = append(actions, object{"remove_index": object{"index": otherName}})
			continue
		}
		// A snapshot that is restored under another name brings the aliases along.
		for alias := range other.Aliases {
			if owns(gen, alias) && (otherName != name || !ours) {
				actions = append(actions, removeAlias(otherName, alias))
			}
		}
	}
	m, _ := index.meta()
	// A leader that is behind the index's format has been deposed.
	if ours && m.Format <= formatOf(gen) {
		options, has := index.Aliases[lastingAlias(gen)]
		if !has || options.IsWriteIndex != nil && !*options.IsWriteIndex {
			actions = append(actions, aliasOptions{}.add(name, lastingAlias(gen)))
		}
	}
	return actions
}

// changeAliases applies all actions or none.
func (c *Cluster) changeAliases(ctx context.Context, actions []object) error {
	err := c.change(ctx, http.MethodPost, "/_aliases", object{"actions": actions})
	if refused(err, "index_not_found_exception", "aliases_not_found_exception", "resource_not_found_exception") {
		// Not ErrIndexMissing: it need not be the generation's index that went.
		return errors.New("an index or alias was removed while waldex was changing it")
	}
	return err
}

// ours gives ErrIndexMissing unless the generation's own index is there.
func (c *Cluster) ours(ctx context.Context, gen sink.Generation) (*description, error) {
	index, err := c.inspect(ctx, gen)
	if err == nil && !index.belongsTo(gen) {
		return nil, sink.ErrIndexMissing
	}
	return index, err
}

func (c *Cluster) requireOurs(ctx context.Context, gen sink.Generation) error {
	_, err := c.ours(ctx, gen)
	return err
}

// Finish ends a build: it gives the index the refresh interval and replicas that
// it would have had without one, and refreshes it.
func (c *Cluster) Finish(ctx context.Context, gen sink.Generation) (err error) {
	defer public(&err, "finish index "+gen.Name())
	if err := c.requireOurs(ctx, gen); err != nil {
		return err
	}
	settings, err := c.servingSettings(ctx, gen)
	if err != nil {
		return err
	}
	if err := c.change(ctx, http.MethodPut, pathOf(gen.Name())+"/_settings", settings); err != nil {
		return asDefinitionProblem(err)
	}
	return c.refresh(ctx, gen)
}

// Refresh makes all that was acknowledged searchable.
func (c *Cluster) Refresh(ctx context.Context, gen sink.Generation) (err error) {
	defer public(&err, "refresh index "+gen.Name())
	return c.refresh(ctx, gen)
}

// shardCount says how many shards took part in a request.
type shardCount struct{ Total, Successful, Failed int }

// RefreshAll names each index, since a pattern could match someone else's.
func (c *Cluster) RefreshAll(ctx context.Context, generations []sink.Generation) (err error) {
	defer public(&err, "refresh indexes")
	var names []string
	for _, gen := range generations {
		names = append(names, gen.Name())
	}
	return inParts(names, func(list string) error { return c.refreshNames(ctx, list) })
}

func (c *Cluster) refresh(ctx context.Context, gen sink.Generation) error {
	return c.refreshNames(ctx, gen.Name())
}

func (c *Cluster) refreshNames(ctx context.Context, list string) error {
	var reply struct {
		Shards shardCount `json:"_shards"`
	}
	if err := c.ask(ctx, http.MethodPost, pathOf(list)+"/_refresh", nil, &reply); err != nil {
		return err
	}
	switch shards := reply.Shards; {
	case shards.Failed > 0 || shards.Successful == 0:
		return fmt.Errorf("%d of %d shards answered", shards.Successful, shards.Total)
	case shards.Successful == shards.Total:
		return nil
	}
	// A copy without a node is not counted as failed, be it a spare replica or a shard's only one.
	nothing := object{"query": object{"match_none": object{}}}
	if err := c.ask(ctx, http.MethodPost, pathOf(list)+"/_count", nothing, &reply); err != nil {
		return err
	}
	return reply.Shards.whole()
}

// Drop deletes the generation's index, and does nothing if that is gone or is
// another's. While any alias but its private ones points at it, something may be
// searching there, and Drop gives the Problem generation_in_use.
func (c *Cluster) Drop(ctx context.Context, gen sink.Generation) (err error) {
	defer public(&err, "drop index "+gen.Name())
	indexes, err := c.describe(ctx, inspectedNames(gen)...)
	if err != nil {
		return err
	}
	var doomed []string
	if index := indexes[gen.Name()]; index.belongsTo(gen) {
		maps.DeleteFunc(index.Aliases, func(name string, _ aliasOptions) bool { return owns(gen, name) })
		if len(index.Aliases) > 0 {
			return &model.Problem{
				Code:    "generation_in_use",
				Message: "it still has the alias " + sink.Printable(strings.Join(slices.Sorted(maps.Keys(index.Aliases)), ", ")),
				Fix:     "Move the alias to the current generation, or remove it.",
			}
		}
		doomed = append(doomed, gen.Name())
	}
	for name := range indexes {
		if owns(gen, name) {
			doomed = append(doomed, name)
		}
	}
	for _, name := range doomed {
		if err := c.change(ctx, http.MethodDelete, pathOf(name), nil); err != nil && !refused(err, "index_not_found_exception") {
			return err
		}
	}
	c.Forget(gen)
	c.evictions.Delete(writeAlias(gen))
	return nil
}
