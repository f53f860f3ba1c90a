package raftstate

import (
	"cmp"
	"maps"
	"slices"

	"waldex/internal/model"
)

// The state is copy-on-write. An entry copies the records that it changes, and shares all
// others with the state before it. The copies are shallow, so a command replaces a
// record's slices, maps and pointers, and never writes through them.

// draft is one of the state's maps while an entry changes it.
type draft[K comparable, V any] struct {
	// now is the field of the entry's state. It shares before's map until the first change.
	now     *map[K]V
	before  map[K]V
	touched map[K]bool
}

func draftOf[K comparable, V any](field *map[K]V) draft[K, V] {
	return draft[K, V]{now: field, before: *field}
}

// get gives a value to read.
func (d *draft[K, V]) get(key K) V { return (*d.now)[key] }

func (d *draft[K, V]) touch(key K) {
	if d.touched == nil {
		d.touched = map[K]bool{}
		*d.now = maps.Clone(d.before)
		if d.before == nil {
			*d.now = map[K]V{}
		}
	}
	d.touched[key] = true
}

func (d *draft[K, V]) set(key K, value V) {
	d.touch(key)
	(*d.now)[key] = value
}

func (d *draft[K, V]) delete(key K) {
	if _, found := (*d.now)[key]; found {
		d.touch(key)
		delete(*d.now, key)
	}
}

// pointerDraft is a draft whose values are changed in place.
type pointerDraft[K comparable, V any] struct{ draft[K, *V] }

func pointerDraftOf[K comparable, V any](field *map[K]*V) pointerDraft[K, V] {
	return pointerDraft[K, V]{draftOf(field)}
}

// edit gives the entry's own copy of a value, or nil if there is none.
func (d *pointerDraft[K, V]) edit(key K) *V {
	value := d.get(key)
	if value != nil && value == d.before[key] {
		value = new(*value)
		d.set(key, value)
	}
	return value
}

// edit lets the entry change the layout. From here on, the methods below give the entry's
// own copies, so a generation or table that was found before must be found again.
func (a *application) edit() {
	if !a.editing {
		a.editing = true
		a.Generations, a.Tables, a.Released = slices.Clone(a.Generations), slices.Clone(a.Tables), slices.Clone(a.Released)
	}
}

func (a *application) Generation(id model.GenerationID) *Generation {
	g := a.generations.get(id)
	if a.editing && g != nil && g == a.generations.before[id] {
		g = new(*g)
		a.putGeneration(g)
	}
	return g
}

func (a *application) GenerationsOf(alias string) []*Generation {
	return findEach(a.aliases.get(alias), a.Generation)
}

func (a *application) Line(alias, target string) Line { return lineOf(a.GenerationsOf(alias), target) }

// Current copies every generation, so it is for the few commands that concern them all.
func (a *application) Current() []*Generation {
	current := a.Layout.Current()
	for i, g := range current {
		current[i] = a.Generation(g.ID)
	}
	return current
}

func (a *application) Table(id model.TableID) *Table {
	t := a.tables.get(id)
	if a.editing && t != nil && t == a.tables.before[id] {
		t = new(*t)
		a.putTable(t)
	}
	return t
}

func (a *application) putGeneration(g *Generation) {
	switch {
	case a.generations.get(g.ID) != nil:
	case g.Of == 0:
		a.aliases.set(g.Alias(), append(slices.Clip(a.aliases.get(g.Alias())), g.ID))
	default:
		a.parts.set(g.Of, putSorted(slices.Clone(a.parts.get(g.Of)), partRef{g.Tenant, g.ID}, comparePartRefs))
	}
	if a.generations.set(g.ID, g); g.Of == 0 {
		a.Generations = putSorted(a.Generations, g, compareIDs)
	}
}

func (a *application) removeGeneration(g *Generation) {
	if g.Of != 0 {
		a.parts.set(g.Of, slices.DeleteFunc(slices.Clone(a.parts.get(g.Of)), func(ref partRef) bool { return ref.id == g.ID }))
		if len(a.parts.get(g.Of)) == 0 {
			a.parts.delete(g.Of)
		}
		a.generations.delete(g.ID)
		return
	}
	others := slices.DeleteFunc(slices.Clone(a.aliases.get(g.Alias())), func(id model.GenerationID) bool { return id == g.ID })
	a.aliases.set(g.Alias(), others)
	if len(others) == 0 {
		a.aliases.delete(g.Alias())
		a.Verified.delete(g.Alias())
	}
	a.generations.delete(g.ID)
	a.Generations = slices.DeleteFunc(a.Generations, func(other *Generation) bool { return other == g })
}

func (a *application) putTable(t *Table) {
	a.tables.set(t.Schema.ID, t)
	a.Tables = putSorted(a.Tables, t, compareSpaces)
}

func (a *application) removeTable(t *Table) {
	a.tables.delete(t.Schema.ID)
	a.Tables = slices.DeleteFunc(a.Tables, func(other *Table) bool { return other == t })
}

// editedGenerations lists those that the entry has made or copied, and has not removed.
func (a *application) editedGenerations() []*Generation { return a.generations.edited(compareIDs) }

func (a *application) editedTables() []*Table { return a.tables.edited(compareSpaces) }

func (d *pointerDraft[K, V]) edited(compare func(a, b *V) int) []*V {
	var values []*V
	for key := range d.touched {
		if value := d.get(key); value != nil {
			values = append(values, value)
		}
	}
	slices.SortFunc(values, compare)
	return values
}

func compareIDs(a, b *Generation) int { return cmp.Compare(a.ID, b.ID) }

func compareSpaces(a, b *Table) int { return cmp.Compare(a.Space, b.Space) }

func putSorted[V any](list []V, value V, compare func(a, b V) int) []V {
	i, found := slices.BinarySearchFunc(list, value, compare)
	if !found {
		return slices.Insert(list, i, value)
	}
	list[i] = value
	return list
}

// link brings the users and watchers of tables up to date with the edited generations.
func (a *application) link() {
	joining := map[model.TableID][]*Generation{}
	for id := range a.generations.touched {
		for _, table := range a.generations.before[id].tableIDs() {
			a.Table(table)
		}
		for _, table := range a.generations.get(id).tableIDs() {
			a.Table(table)
			joining[table] = append(joining[table], a.generations.get(id))
		}
	}
	for _, t := range a.editedTables() {
		staying := slices.DeleteFunc(slices.Clone(t.users), func(g *Generation) bool { return a.generations.touched[g.ID] })
		t.setUsers(append(staying, joining[t.Schema.ID]...))
	}
}

// keepUnchanged takes back the copies that came out as they were. A reader can then tell
// by its pointer whether a record has changed, and only those that have are written.
func (a *application) keepUnchanged() {
	var unchanged []model.GenerationID
	for _, g := range a.editedGenerations() {
		if was := a.generations.before[g.ID]; model.SameJSON(was, g) {
			a.putGeneration(was)
			unchanged = append(unchanged, g.ID)
		}
	}
	a.link()
	for _, id := range unchanged {
		delete(a.generations.touched, id)
	}
	maps.DeleteFunc(a.generations.touched, func(id model.GenerationID, _ bool) bool {
		return a.generations.before[id] == nil && a.generations.get(id) == nil
	})
	for _, t := range a.editedTables() {
		was := a.tables.before[t.Schema.ID]
		if !model.SameJSON(was, t) {
			continue
		}
		t.Schema = was.Schema
		if slices.Equal(was.users, t.users) {
			a.putTable(was)
		}
		delete(a.tables.touched, t.Schema.ID)
	}
}
