package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/sink"
)

var allShards = object{"total": 1, "successful": 1}

func (x *index) hit(d stored) object {
	return object{"_index": x.name, "_id": d.ID, "_routing": d.Routing, "_version": d.Version, "_source": d.source, "_seq_no": d.sequence, "_primary_term": 1}
}

func (x *index) get(r *request) reply {
	var given struct{ Docs []operation }
	r.decode(&given)
	var docs []object
	for _, wanted := range given.Docs {
		doc := object{"_index": x.name, "_id": wanted.ID}
		if d := x.shardOf(wanted.address()).stored[wanted.ID]; d.source != nil {
			doc = x.hit(d)
		}
		docs = append(docs, doc)
	}
	return ok(object{"docs": docs})
}

// search finds only what a refresh has made searchable, and an index is refreshed only when asked.
func (e *engine) search(r *request) reply {
	var given struct{ Query any }
	r.decode(&given)
	hits := []object{}
	for _, x := range e.resolve(r.path[0]) {
		for _, d := range x.find([]any{given.Query, x.aliases[r.path[0]]["filter"]}) {
			hits = append(hits, x.hit(d))
		}
	}
	return ok(object{"_shards": allShards, "_scroll_id": "scroll", "count": len(hits), "hits": object{"hits": hits}})
}

func (x *index) find(query any) (found []stored) {
	for _, s := range x.shards {
		for _, id := range slices.Sorted(maps.Keys(s.searchable)) {
			if d := s.searchable[id]; d.source != nil && d.matches(query) {
				found = append(found, d)
			}
		}
	}
	return found
}

// documents gives what an index holds, or what searches find in it.
func (x *index) documents(searched bool) documents {
	held := documents{}
	for _, s := range x.shards {
		from := s.stored
		if searched {
			from = s.searchable
		}
		for _, d := range from {
			if d.body != "" {
				held[sink.Address{ID: d.ID, Routing: d.Routing}] = d.body
			}
		}
	}
	return held
}

// matches takes a query, a list of queries that must all match, or nil.
func (d stored) matches(query any) bool {
	if all, is := query.([]any); is {
		return !slices.ContainsFunc(all, func(query any) bool { return !d.matches(query) })
	}
	clauses, _ := query.(object)
	for kind, value := range clauses {
		if !d.passes(kind, value.(object)) {
			return false
		}
	}
	return true
}

func (d stored) passes(kind string, clause object) bool {
	switch kind {
	case "match_all", "match_none":
		return kind == "match_all"
	case "bool":
		return d.matches(clause["filter"]) && (clause["must_not"] == nil || !d.matches(clause["must_not"]))
	case "function_score":
		return d.matches(clause["query"])
	case "ids":
		return slices.ContainsFunc(clause["values"].([]any), func(id any) bool { return model.DocumentID(id.(string)) == d.ID })
	case "term":
		for name, value := range clause {
			return d.field(name) == value
		}
	case "range":
		for name, bounds := range clause {
			value, _ := d.field(name).(float64)
			for relation, bound := range bounds.(object) {
				if limit, _ := bound.(float64); relation == "gt" && value <= limit || relation == "gte" && value < limit || relation == "lte" && value > limit {
					return false
				}
			}
		}
		return true
	}
	panic(fmt.Sprintf("the model of OpenSearch lacks the query %s; add it to search_test.go", kind))
}

func (d stored) field(name string) any {
	value := d.stamp[strings.TrimPrefix(name, "_waldex.")]
	switch name {
	case "_routing":
		return d.Routing
	case "_waldex.indexed_at":
		at, _ := time.Parse(time.RFC3339, fmt.Sprint(value))
		return float64(at.UnixMilli())
	}
	return value
}
