package sink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"waldex/internal/model"
)

// Found is what has a generation's name.
type Found struct {
	Exists, Ours bool
	// Identity is set if Ours. It changes when the index is made again or restored
	// from a snapshot, and outlasts restarts, closing and changes of settings.
	Identity string
}

// Create makes the generation's index, set up for a build, unless it is there,
// and gives its [Found.Identity]. It gives [ErrTaken] if another has the name.
func (c *Cluster) Create(ctx context.Context, gen Generation) (identity string, err error) {
	defer public(&err, "create index "+gen.Name())
	found, err := c.examine(ctx, gen)
	if err == nil && !found.Exists {
		if err = c.create(ctx, gen); err == nil {
			found, err = c.examine(ctx, gen)
		}
	}
	switch {
	case err != nil:
		return "", err
	case !found.Exists:
		return "", ErrIndexMissing
	case !found.Ours:
		return "", ErrTaken
	}
	return found.Identity, c.withholdAliases(ctx, gen)
}

func (c *Cluster) create(ctx context.Context, gen Generation) error {
	settings, err := flatSettings(gen.Plan.Settings)
	if err != nil {
		return err
	}
	mappings, err := stampedMappings(gen, nil)
	if err != nil {
		return err
	}
	attempts := buildSettings(settings)
	if _, err := c.templateSettings(ctx, gen.Name()); errors.Is(err, errNotAllowed) {
		attempts = attempts[len(attempts)-1:] // what a template sets could not be put back
	} else if err != nil {
		return err
	}
	for _, attempt := range attempts {
		err = c.ask(ctx, http.MethodPut, pathOf(gen.Name()),
			object{"settings": attempt, "mappings": mappings, "aliases": object{gen.writeAlias(): object{}}}, nil)
		r, ok := errors.AsType[*refusal](err)
		if !ok || r.status != http.StatusBadRequest {
			break
		}
		if r.has("resource_already_exists_exception") {
			return nil // an earlier attempt's or another's: the stamp will tell
		}
		if r.has("invalid_index_name_exception") && strings.Contains(r.Reason, "already exists as alias") {
			return ErrTaken
		}
	}
	return asDefinitionProblem(err)
}

// stampedMappings keeps whatever else the user put in _meta.
func stampedMappings(gen Generation, withheld []templateAlias) (map[string]json.RawMessage, error) {
	mappings, all := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	err := json.Unmarshal(gen.Plan.Mappings, &mappings)
	if given := mappings["_meta"]; given != nil && string(given) != "null" {
		err = json.Unmarshal(given, &all)
	}
	if err != nil {
		return nil, notAnObject("mappings or mappings._meta")
	}
	if all["waldex"], err = json.Marshal(meta{gen.Stamp, indexFormat, gen.Alias, gen.Number, withheld}); err != nil {
		return nil, err
	}
	mappings["_meta"], err = json.Marshal(all)
	return mappings, err
}

// Examine says what has the generation's name, in one request while all is well.
// It also makes the write alias point at the generation's index alone, and
// removes an index that a delete made under that alias's name.
func (c *Cluster) Examine(ctx context.Context, gen Generation) (found Found, err error) {
	defer public(&err, "examine index "+gen.Name())
	return c.examine(ctx, gen)
}

func (c *Cluster) examine(ctx context.Context, gen Generation) (Found, error) {
	name, alias := gen.Name(), gen.writeAlias()
	indexes, err := c.describe(ctx, name, alias)
	if err != nil {
		return Found{}, err
	}
	index := indexes[name]
	found := Found{Exists: index != nil, Ours: index.belongsTo(gen)}
	var actions []object
	if indexes[alias] != nil {
		actions = append(actions, object{"remove_index": object{"index": alias}})
	}
	for otherName, other := range indexes {
		// A snapshot that is restored under another name brings the alias along.
		if other.hasAlias(alias) && (otherName != name || !found.Ours) {
			actions = append(actions, removeAlias(otherName, alias))
		}
	}
	if found.Ours {
		found.Identity = index.identity()
		options, has := index.Aliases[alias]
		if !has || options.IsWriteIndex != nil && !*options.IsWriteIndex {
			actions = append(actions, object{"add": object{"index": name, "alias": alias}})
		}
	}
	if len(actions) > 0 {
		err = c.changeAliases(ctx, actions)
	}
	return found, err
}

// changeAliases applies all actions or none.
func (c *Cluster) changeAliases(ctx context.Context, actions []object) error {
	err := c.change(ctx, http.MethodPost, "/_aliases", object{"actions": actions})
	if refused(err, "index_not_found_exception", "aliases_not_found_exception") {
		// Not ErrIndexMissing: it need not be the generation's index that went.
		return errors.New("an index or alias was removed while waldex was changing it")
	}
	return err
}

// requireOurs gives ErrIndexMissing unless the generation's own index is there.
func (c *Cluster) requireOurs(ctx context.Context, gen Generation) error {
	found, err := c.examine(ctx, gen)
	if err == nil && !found.Ours {
		return ErrIndexMissing
	}
	return err
}

// Finish ends a build: it gives the index the refresh interval and replicas that
// it would have had without one, and refreshes it.
func (c *Cluster) Finish(ctx context.Context, gen Generation) (err error) {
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
func (c *Cluster) Refresh(ctx context.Context, gen Generation) (err error) {
	defer public(&err, "refresh index "+gen.Name())
	return c.refresh(ctx, gen)
}

// shardCount says how many shards took part in a request.
type shardCount struct{ Total, Successful, Failed int }

func (c *Cluster) refresh(ctx context.Context, gen Generation) error {
	var reply struct {
		Shards shardCount `json:"_shards"`
	}
	if err := c.ask(ctx, http.MethodPost, pathOf(gen.Name())+"/_refresh", nil, &reply); err != nil {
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
	if err := c.ask(ctx, http.MethodPost, pathOf(gen.Name())+"/_count", nothing, &reply); err != nil {
		return err
	}
	return reply.Shards.whole()
}

// Drop deletes the generation's index, and does nothing if that is gone or is
// another's. While any alias but its write alias points at it, something may be
// searching there, and Drop gives the Problem generation_in_use.
func (c *Cluster) Drop(ctx context.Context, gen Generation) (err error) {
	defer public(&err, "drop index "+gen.Name())
	indexes, err := c.describe(ctx, gen.Name(), gen.writeAlias())
	if err != nil {
		return err
	}
	var doomed []string
	if index := indexes[gen.Name()]; index.belongsTo(gen) {
		if delete(index.Aliases, gen.writeAlias()); len(index.Aliases) > 0 {
			return &model.Problem{
				Code:    "generation_in_use",
				Message: "it still has the alias " + printable(strings.Join(slices.Sorted(maps.Keys(index.Aliases)), ", ")),
				Fix:     "Move the alias to the current generation, or remove it.",
			}
		}
		doomed = append(doomed, gen.Name())
	}
	if indexes[gen.writeAlias()] != nil {
		doomed = append(doomed, gen.writeAlias())
	}
	for _, name := range doomed {
		if err := c.change(ctx, http.MethodDelete, pathOf(name), nil); err != nil && !refused(err, "index_not_found_exception") {
			return err
		}
	}
	c.flows.forget(gen)
	return nil
}
