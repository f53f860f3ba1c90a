package config

import (
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// sectionOf has the keys of an index that name something in another section of the file.
var sectionOf = map[string]string{"source": "sources", "to": "targets", "embedder": "embedders"}

// OnlyIndexes reports whether the file has nothing else, like one that Show wrote.
func (c *Config) OnlyIndexes() bool { return len(c.root.entries) == 1 && c.HasIndexes() }

// HasIndexes reports whether the file has that key.
func (c *Config) HasIndexes() bool { return c.top().get("indexes").given() }

// MemberDefinitions is Definitions, but gives none for a file without indexes. A cluster
// that has started needs none there.
func (c *Config) MemberDefinitions() ([]*plan.Definition, error) {
	if !c.HasIndexes() {
		return nil, nil
	}
	return c.Definitions()
}

// topLevel stands in To for the leader's top-level opensearch or elasticsearch. No target can have this name.
const topLevel = "(top-level)"

// Complete adds to definitions what a file with OnlyIndexes cannot know of their targets.
func (c *Config) Complete(definitions []*plan.Definition) error {
	top := c.top()
	for _, d := range definitions {
		if slices.Equal(d.To, []string{topLevel}) {
			search := top.search()
			if !search.given() {
				return &plan.Error{At: d.At, Path: "index " + plan.Show(d.Name),
					Message: "to is required, as the leader's file has no top-level opensearch or elasticsearch" + plan.Suggest("", top.targetNames())}
			}
			if d.To = nil; search.name != model.DefaultTarget {
				d.To = []string{search.name}
			}
		}
		d.BothEngines = d.BothEngines || len(top.enginesOf(d.To)) > 1
	}
	return nil
}

// Explicit gives definitions that name their target wherever Complete would choose another.
func (c *Config) Explicit(definitions []*plan.Definition) []*plan.Definition {
	if search := c.top().search(); search.given() && search.name == model.DefaultTarget {
		return definitions
	}
	var explicit []*plan.Definition
	for _, d := range definitions {
		named := *d
		named.To = d.Targets()
		explicit = append(explicit, &named)
	}
	return explicit
}

// DefinitionsToApply is Definitions, but a file with OnlyIndexes may name any
// source, target or embedder. The leader knows which there are, and calls Complete.
func (c *Config) DefinitionsToApply() ([]*plan.Definition, error) {
	if !c.OnlyIndexes() {
		return c.Definitions()
	}
	whole, sections := *c, map[string]*value{}
	whole.root = &value{entries: slices.Clone(c.root.entries)}
	whole.root.with(model.DefaultSource, new(value)).with(model.DefaultTarget, new(value))
	for _, key := range sectionOf {
		sections[key] = new(value)
		whole.root.with(key, sections[key])
	}
	visitKeys(c.top(), fileKeys(), func(_ *keys, f field) {
		key := sectionOf[f.name]
		if key == "" {
			return
		}
		for _, name := range f.words() {
			if key == "sources" && name.Text == model.DefaultSource || key == "targets" && name.Text == model.DefaultTarget {
				continue
			}
			// The index's own reading says why a name is empty.
			if section := sections[key]; name.Text != "" {
				section.with(name.Text, new(value))
				section.entries[len(section.entries)-1].line = name.At.Line
			}
		}
	})
	definitions, err := whole.Definitions()
	for _, d := range definitions {
		if !c.top().get("indexes").get(d.Name).get("to").given() {
			d.To = []string{topLevel}
		}
	}
	return definitions, err
}

// visitKeys visits each value that is under one of the format's own keys.
func visitKeys(f field, k *keys, visit func(*keys, field)) {
	for _, item := range f.items() {
		if k == nil || !item.is(mapping) {
			continue
		}
		for _, child := range item.entries() {
			if k.each != nil {
				visitKeys(child, k.each, visit)
			} else {
				visit(k, child)
				visitKeys(child, k.fixed[child.name], visit)
			}
		}
	}
}
