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

type changeList []Change

func (l *changeList) add(way Way, format string, args ...any) {
	*l = append(*l, Change{way, fmt.Sprintf(format, args...)})
}

func (l *changeList) addIfDiffers(was, is any, way Way, what string) {
	if !model.SameJSON(was, is) {
		l.add(way, "%s", what)
	}
}

// Compare lists what differs between the plan of an index and its next, but for types,
// mappings and settings: what those take is for its target to say.
func Compare(was, is *Index) []Change {
	changes := changeList{}
	if was.Key.Table != is.Key.Table {
		changes.add(Rebuild, "the documents come from another table")
	} else {
		changes.addIfDiffers(was.ByID, is.ByID, Rebuild, "the ids are made otherwise")
		changes.addIfDiffers(was.Routing, is.Routing, Rebuild, "the routing changes")
		changes.compareDocuments(was, is)
	}
	changes.compareVectors(was.Vectors, is.Vectors)
	changes.addIfDiffers(was.Aliases, is.Aliases, InPlace, "the further aliases change")
	changes.addIfDiffers(was.Tenant, is.Tenant, InPlace, "the tenants' aliases change")
	changes.addIfDiffers(was.Validate, is.Validate, InPlace, "the searches under validate change")
	changes.addIfDiffers(was.Verify, is.Verify, InPlace, "the schedule under verify changes")
	changes.addIfDiffers(was.Refresh, is.Refresh, InPlace, "the period under refresh changes")
	changes.addIfDiffers(was.urgency(), is.urgency(), InPlace, "other changes are urgent")
	if was.HardDeletes != is.HardDeletes || was.PurgeAfter != is.PurgeAfter {
		changes.add(InPlace, "deletes are written or purged otherwise")
	}
	return changes
}

func (l *changeList) compareDocuments(was, is *Index) {
	if was.Root == nil || is.Root == nil {
		l.addIfDiffers(was.Query, is.Query, Backfill, "the query changes")
		l.addIfDiffers(was.watched(), is.watched(), Backfill, "other rows are watched")
		return
	}
	l.addIfDiffers(was.Root.Where, is.Root.Where, Backfill, "where changes")
	before, after, listed := was.recipes(was.Root), is.recipes(is.Root), len(*l)
	for _, name := range keysOf(before, after) {
		switch {
		case was.embeds(name) != is.embeds(name): // compareVectors says it
		case before[name] == nil:
			l.add(Backfill, "field %s is added", Show(name))
		case after[name] == nil:
			l.add(Backfill, "field %s is removed", Show(name))
		default:
			l.addIfDiffers(before[name], after[name], Backfill, "field "+Show(name)+" gets other values")
		}
	}
	for _, input := range is.Root.Inputs {
		replaced := func(earlier Field) bool { return earlier.Name == input.Name && earlier != input }
		if len(*l) == listed && slices.ContainsFunc(was.Root.Inputs, replaced) {
			l.add(Backfill, "expressions read another column named %s", Show(input.Name))
		}
	}
	if len(*l) == listed && was.Root.Where == is.Root.Where {
		l.addIfDiffers(was.Root.Typing, is.Root.Typing, Backfill, "expressions read values of other types")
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

func keysOf[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))))))
}
