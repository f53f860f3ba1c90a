package plan

import (
	"fmt"
	"maps"
	"slices"

	"waldex/internal/model"
)

// Way is how a live index takes a change.
type Way string

const (
	// InPlace writes no document.
	InPlace Way = "in_place"
	// Backfill writes every document again, into the same index.
	Backfill Way = "backfill"
	// Rebuild needs a new generation.
	Rebuild Way = "rebuild"
)

// Change is one difference between two plans, and its cheapest safe way.
type Change struct {
	Way  Way    `json:"way"`
	What string `json:"what"`
}

// Costliest gives the way that serves all of the changes.
func Costliest(changes []Change) Way {
	for _, way := range []Way{Rebuild, Backfill} {
		if slices.ContainsFunc(changes, func(c Change) bool { return c.Way == way }) {
			return way
		}
	}
	return InPlace
}

// Changes collects differences.
type Changes []Change

// Add notes one.
func (l *Changes) Add(way Way, format string, args ...any) {
	*l = append(*l, Change{way, fmt.Sprintf(format, args...)})
}

// AddIfDiffers notes one unless two values have the same JSON.
func (l *Changes) AddIfDiffers(was, is any, way Way, what string) {
	if !model.SameJSON(was, is) {
		l.Add(way, "%s", what)
	}
}

// Compare lists what differs between the plan of an index and its next, but for types,
// mappings and settings: what those take is for its target to say.
func Compare(was, is *Index) []Change {
	changes := Changes{}
	if was.Key.Table != is.Key.Table {
		changes.Add(Rebuild, "the documents come from another table")
	} else {
		changes.AddIfDiffers(was.ByID, is.ByID, Rebuild, "the ids are made otherwise")
		changes.AddIfDiffers(was.Routing, is.Routing, Rebuild, "the routing changes")
		changes.compareDocuments(was, is)
	}
	changes.compareVectors(was.Vectors, is.Vectors)
	changes.AddIfDiffers(was.Aliases, is.Aliases, InPlace, "the further aliases change")
	changes.AddIfDiffers(was.Tenant, is.Tenant, InPlace, "the tenants' aliases change")
	changes.AddIfDiffers(was.Validate, is.Validate, InPlace, "the searches under validate change")
	changes.AddIfDiffers(was.Verify, is.Verify, InPlace, "the schedule under verify changes")
	changes.AddIfDiffers(was.Refresh, is.Refresh, InPlace, "the period under refresh changes")
	changes.AddIfDiffers(was.urgency(), is.urgency(), InPlace, "other changes are urgent")
	if was.HardDeletes != is.HardDeletes || was.PurgeAfter != is.PurgeAfter {
		changes.Add(InPlace, "deletes are written or purged otherwise")
	}
	return changes
}

func (l *Changes) compareDocuments(was, is *Index) {
	if was.Root == nil || is.Root == nil {
		l.AddIfDiffers(was.Query, is.Query, Backfill, "the query changes")
		l.AddIfDiffers(was.watched(), is.watched(), Backfill, "other rows are watched")
		return
	}
	l.AddIfDiffers(was.Root.Where, is.Root.Where, Backfill, "where changes")
	before, after, listed := was.recipes(was.Root), is.recipes(is.Root), len(*l)
	for _, name := range KeysOf(before, after) {
		switch {
		case was.embeds(name) != is.embeds(name): // compareVectors says it
		case before[name] == nil:
			l.Add(Backfill, "field %s is added", Show(name))
		case after[name] == nil:
			l.Add(Backfill, "field %s is removed", Show(name))
		default:
			l.AddIfDiffers(before[name], after[name], Backfill, "field "+Show(name)+" gets other values")
		}
	}
	for _, input := range is.Root.Inputs {
		replaced := func(earlier Field) bool { return earlier.Name == input.Name && earlier != input }
		if len(*l) == listed && slices.ContainsFunc(was.Root.Inputs, replaced) {
			l.Add(Backfill, "expressions read another column named %s", Show(input.Name))
		}
	}
	if len(*l) == listed && was.Root.Where == is.Root.Where {
		l.AddIfDiffers(was.Root.Typing, is.Root.Typing, Backfill, "expressions read values of other types")
	}
}

// recipes gives what decides each field of an object, free of edge numbers, which
// shift when an embed is added before it.
func (x *Index) recipes(node *Node) map[string]any {
	recipes := map[string]any{}
	for _, field := range node.Fields {
		recipes[field.Name] = field
	}
	for _, embed := range node.Embeds {
		own := *embed
		own.Edge, own.Through, own.Recurse, own.Fields, own.Embeds, own.Computed = 0, 0, 0, nil, nil, nil
		recipes[embed.Name] = []any{own, x.join(embed.Edge), x.join(embed.Through), x.join(embed.Recurse), x.recipes(embed)}
	}
	for _, computed := range node.Computed {
		recipes[computed.Name] = []any{computed, recipes[computed.Name]}
	}
	for _, name := range node.Ranges {
		recipes[name] = []any{"range", recipes[name]}
	}
	for place, name := range node.Spread {
		recipes[name] = []any{"spread", place, recipes[name]}
	}
	for _, name := range node.Exclude {
		recipes[name] = []any{"excluded", recipes[name]}
	}
	return recipes
}

func (x *Index) join(edge model.Edge) [2]Lookup {
	return [2]Lookup{x.Edges[edge].From, x.Edges[edge].To}
}

func (x *Index) watched() (watched []any) {
	for i, edge := range x.Edges {
		watched = append(watched, x.join(model.Edge(i)), edge.Columns, edge.AnyChange)
	}
	return watched
}

func (x *Index) urgency() (urgent []any) {
	for i, edge := range x.Edges {
		if edge.UrgentRows || edge.Urgent != nil {
			urgent = append(urgent, x.join(model.Edge(i)), edge.Urgent)
		}
	}
	return urgent
}

// KeysOf lists the keys of two maps, in order and each once.
func KeysOf[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))))))
}
