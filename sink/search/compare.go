package search

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
)

// updatable are the parameters of a field's mapping that the engines let change,
// with what it takes for the documents to follow.
var updatable = map[string]plan.Way{
	"search_analyzer": plan.InPlace, "search_quote_analyzer": plan.InPlace, "meta": plan.InPlace, "boost": plan.InPlace,
	"eager_global_ordinals": plan.InPlace, "fielddata": plan.InPlace,
	"ignore_above": plan.Backfill, "ignore_malformed": plan.Backfill, "coerce": plan.Backfill, "copy_to": plan.Backfill,
}

// dynamicSettings start the names of those that an open index takes. Any other is
// taken to need a new index, which is always safe.
var dynamicSettings = []string{
	"number_of_replicas", "auto_expand_replicas", "refresh_interval", "gc_deletes", "priority", "max_", "blocks.",
	"routing.allocation.", "routing.rebalance.", "unassigned.", "search.idle.", "search.slowlog.", "indexing.slowlog.",
	"search.default_pipeline", "translog.durability", "translog.flush_threshold_size", "translog.sync_interval",
	"merge.policy.", "merge.scheduler.", "mapping.total_fields.limit", "mapping.depth.limit", "mapping.nested_fields.limit",
	"mapping.nested_objects.limit", "query.default_field", "highlight.", "requests.cache.enable", "knn.algo_param.ef_search",
}

// Compare adds to [plan.Compare] what other mappings and settings take, given those of the index.
func (c *Cluster) Compare(ctx context.Context, gen sink.Generation, next *plan.Index) (changes []plan.Change, err error) {
	defer public(&err, "read the mapping of "+gen.Name())
	was, is := c.mappings(gen.Plan), c.mappings(next)
	list := changeList{plan.Compare(gen.Plan, next)}
	list.compareMappings(was, is)
	list.compareSettings(gen.Plan.Settings, next.Settings)
	list.compareKNN(c.engine, gen.Plan, next)
	if gen.Identity == "" || plan.Costliest(list.Changes) == plan.Rebuild || model.SameJSON(was, is) {
		return list.Changes, nil
	}
	var indexes map[string]struct{ Mappings json.RawMessage }
	if err := c.ask(ctx, http.MethodGet, pathOf(gen.Name())+"/_mapping", nil, &indexes); err != nil {
		return nil, err
	}
	more, err := compareLive(was, is, indexes[gen.Name()].Mappings)
	return append(list.Changes, more...), err
}

type changeList struct{ plan.Changes }

func (l *changeList) compareSettings(was, is json.RawMessage) {
	before, _ := flatSettings(was) // The config has checked that they are objects.
	after, _ := flatSettings(is)
	for _, name := range plan.KeysOf(before, after) {
		if strings.Trim(string(before[name]), `"`) == strings.Trim(string(after[name]), `"`) {
			continue
		}
		way, short := plan.Rebuild, strings.TrimPrefix(name, "index.")
		if slices.ContainsFunc(dynamicSettings, func(start string) bool { return strings.HasPrefix(short, start) }) {
			way = plan.InPlace
		}
		l.Add(way, "setting %s changes", plan.Show(short))
	}
}

func (l *changeList) compareMappings(was, is json.RawMessage) {
	before, _ := plan.DecodeMapping(was) // A plan's mappings are an object.
	after, _ := plan.DecodeMapping(is)
	for _, key := range plan.KeysOf(before, after) {
		switch key {
		case "properties":
			l.compareFields("", plan.Properties(before), plan.Properties(after))
		case "_meta":
			l.AddIfDiffers(before[key], after[key], plan.InPlace, "the mapping's _meta changes")
		default:
			l.AddIfDiffers(before[key], after[key], plan.Rebuild, "the mapping's "+plan.Show(key)+" changes")
		}
	}
}

// compareFields says nothing of a field that leaves the mapping with its values:
// the index keeps it, unused.
func (l *changeList) compareFields(path string, before, after object) {
	for _, name := range plan.KeysOf(before, after) {
		was, _ := before[name].(object)
		is, _ := after[name].(object)
		if was != nil && is != nil {
			l.compareField(path+name, was, is)
		} else if is != nil {
			l.Add(plan.Backfill, "field %s is mapped as %v", plan.Show(path+name), typeOf(is))
		}
	}
}

func typeOf(field object) any {
	if field["type"] == nil {
		return "object"
	}
	return field["type"]
}

func (l *changeList) compareField(path string, was, is object) {
	if !model.SameJSON(typeOf(was), typeOf(is)) {
		l.Add(plan.Rebuild, "field %s changes from %v to %v", plan.Show(path), typeOf(was), typeOf(is))
		return
	}
	for _, key := range plan.KeysOf(was, is) {
		switch way, known := updatable[key]; {
		case key == "type":
		case key == "properties":
			l.compareFields(path+".", plan.Properties(was), plan.Properties(is))
		case key == "fields":
			before, _ := was[key].(object)
			after, _ := is[key].(object)
			l.compareFields(path+".", before, after)
			// The engine goes on filling a subfield that is left out.
			for _, name := range plan.KeysOf(before, nil) {
				if after[name] == nil {
					l.Add(plan.Rebuild, "field %s is no longer indexed", plan.Show(path+"."+name))
				}
			}
		case known:
			l.AddIfDiffers(was[key], is[key], way, "the "+key+" of field "+plan.Show(path)+" changes")
		default:
			l.AddIfDiffers(was[key], is[key], plan.Rebuild, "the "+plan.Show(key)+" of field "+plan.Show(path)+" changes")
		}
	}
}

// compareLive finds the fields that are new to a plan and not to its index, whose
// mapping is live: an earlier definition had them, or the engine mapped them itself.
func compareLive(was, is, live json.RawMessage) ([]plan.Change, error) {
	before, _ := plan.DecodeMapping(was)
	after, _ := plan.DecodeMapping(is)
	actual, err := plan.DecodeMapping(live)
	var changes changeList
	var visit func(path string, before, after, actual object)
	visit = func(path string, before, after, actual object) {
		for _, name := range plan.KeysOf(plan.Properties(after), nil) {
			was, _ := plan.Properties(before)[name].(object)
			is, _ := plan.Properties(after)[name].(object)
			has, _ := plan.Properties(actual)[name].(object)
			if was == nil && has != nil {
				changes.compareField(path+name, has, is)
			} else if has != nil {
				visit(path+name+".", was, is, has)
			}
		}
	}
	visit("", before, after, actual)
	return slices.DeleteFunc(changes.Changes, func(c plan.Change) bool { return c.Way != plan.Rebuild }), err
}
