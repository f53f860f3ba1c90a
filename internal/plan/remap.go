package plan

import (
	"encoding/json"
	"slices"
	"strings"

	"waldex/internal/model"
)

// updatable are the parameters of a field's mapping that OpenSearch lets change,
// with what it takes for the documents to follow.
var updatable = map[string]Way{
	"search_analyzer": InPlace, "search_quote_analyzer": InPlace, "meta": InPlace, "boost": InPlace,
	"eager_global_ordinals": InPlace, "fielddata": InPlace,
	"ignore_above": Backfill, "ignore_malformed": Backfill, "coerce": Backfill, "copy_to": Backfill,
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

// FlatSettings gives one spelling to settings, which may be nested or dotted and
// may leave out "index.". It reports false if they are no object.
func FlatSettings(given json.RawMessage) (flat map[string]json.RawMessage, ok bool) {
	flat = map[string]json.RawMessage{}
	var add func(prefix string, value json.RawMessage) bool
	add = func(prefix string, value json.RawMessage) bool {
		var members map[string]json.RawMessage
		if json.Unmarshal(value, &members) != nil {
			return false
		}
		for name, member := range members {
			if string(member) == "null" || !add(prefix+name+".", member) {
				flat["index."+strings.TrimPrefix(prefix+name, "index.")] = member
			}
		}
		return true
	}
	return flat, len(given) == 0 || add("", given)
}

func (l *changeList) compareSettings(was, is json.RawMessage) {
	before, _ := FlatSettings(was) // The config has checked that they are objects.
	after, _ := FlatSettings(is)
	for _, name := range keysOf(before, after) {
		if strings.Trim(string(before[name]), `"`) == strings.Trim(string(after[name]), `"`) {
			continue
		}
		way, short := Rebuild, strings.TrimPrefix(name, "index.")
		if slices.ContainsFunc(dynamicSettings, func(start string) bool { return strings.HasPrefix(short, start) }) {
			way = InPlace
		}
		l.add(way, "setting %s changes", Show(short))
	}
}

func (l *changeList) compareMappings(was, is json.RawMessage) {
	before, _ := decodeObject(was) // A plan's mappings are an object.
	after, _ := decodeObject(is)
	for _, key := range keysOf(before, after) {
		switch key {
		case "properties":
			l.compareFields("", properties(before), properties(after))
		case "_meta":
			l.addIfDiffers(before[key], after[key], InPlace, "the mapping's _meta changes")
		default:
			l.addIfDiffers(before[key], after[key], Rebuild, "the mapping's "+Show(key)+" changes")
		}
	}
}

// compareFields says nothing of a field that leaves the mapping with its values:
// the index keeps it, unused.
func (l *changeList) compareFields(path string, before, after object) {
	for _, name := range keysOf(before, after) {
		was, _ := before[name].(object)
		is, _ := after[name].(object)
		if was != nil && is != nil {
			l.compareField(path+name, was, is)
		} else if is != nil {
			l.add(Backfill, "field %s is mapped as %v", Show(path+name), typeOf(is))
		}
	}
}

func typeOf(field object) any {
	if field["type"] == nil {
		return objectKind
	}
	return field["type"]
}

func (l *changeList) compareField(path string, was, is object) {
	if !model.SameJSON(typeOf(was), typeOf(is)) {
		l.add(Rebuild, "field %s changes from %v to %v", Show(path), typeOf(was), typeOf(is))
		return
	}
	for _, key := range keysOf(was, is) {
		switch way, known := updatable[key]; {
		case key == "type":
		case key == "properties":
			l.compareFields(path+".", properties(was), properties(is))
		case key == "fields":
			before, _ := was[key].(object)
			after, _ := is[key].(object)
			l.compareFields(path+".", before, after)
			// OpenSearch goes on filling a subfield that is left out.
			for _, name := range keysOf(before, nil) {
				if after[name] == nil {
					l.add(Rebuild, "field %s is no longer indexed", Show(path+"."+name))
				}
			}
		case known:
			l.addIfDiffers(was[key], is[key], way, "the "+key+" of field "+Show(path)+" changes")
		default:
			l.addIfDiffers(was[key], is[key], Rebuild, "the "+Show(key)+" of field "+Show(path)+" changes")
		}
	}
}

// CompareLive finds the fields that are new to a plan and not to its index, whose
// mapping is live: an earlier definition had them, or OpenSearch mapped them itself.
func CompareLive(was, is *Index, live json.RawMessage) ([]Change, error) {
	before, _ := decodeObject(was.Mappings)
	after, _ := decodeObject(is.Mappings)
	actual, err := decodeObject(live)
	var changes changeList
	var visit func(path string, before, after, actual object)
	visit = func(path string, before, after, actual object) {
		for _, name := range keysOf(properties(after), nil) {
			was, _ := properties(before)[name].(object)
			is, _ := properties(after)[name].(object)
			has, _ := properties(actual)[name].(object)
			if was == nil && has != nil {
				changes.compareField(path+name, has, is)
			} else if has != nil {
				visit(path+name+".", was, is, has)
			}
		}
	}
	visit("", before, after, actual)
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Way != Rebuild }), err
}
