package search

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"waldex/sink"
)

// errNotAllowed is a question that a role or a managed service does not allow.
var errNotAllowed = errors.New("the search cluster does not allow the request")

// inquire is ask for a question that waldex can do without.
func (c *Cluster) inquire(ctx context.Context, method, path string, body, result any) error {
	err := c.ask(ctx, method, path, body, result)
	if r, ok := errors.AsType[*refusal](err); ok && r.status < http.StatusTooManyRequests {
		return errNotAllowed
	}
	return err
}

// templateSettings gives what templates set on a new index of that name.
func (c *Cluster) templateSettings(ctx context.Context, name string) (settings, error) {
	var simulated struct {
		Template *struct{ Settings json.RawMessage }
	}
	if err := c.inquire(ctx, http.MethodPost, "/_index_template/_simulate_index"+pathOf(name), nil, &simulated); err != nil {
		return nil, err
	}
	if simulated.Template != nil {
		return flatSettings(simulated.Template.Settings)
	}

	// Legacy templates count only where no index template matches, and are not simulated.
	type legacy struct {
		Order    int
		Patterns []string `json:"index_patterns"`
		Settings settings
	}
	var templates map[string]legacy
	const query = "?flat_settings=true&filter_path=*.order,*.index_patterns,*.settings"
	if err := c.inquire(ctx, http.MethodGet, "/_template"+query, nil, &templates); err != nil {
		return nil, err
	}
	matches := func(pattern string) bool { return matchesPattern(pattern, name) }
	merged := settings{}
	for _, template := range slices.SortedFunc(maps.Values(templates), func(a, b legacy) int { return cmp.Compare(a.Order, b.Order) }) {
		if slices.ContainsFunc(template.Patterns, matches) {
			maps.Copy(merged, template.Settings)
		}
	}
	return merged, nil
}

func matchesPattern(pattern, name string) bool {
	matched, _ := path.Match(onlyStars.Replace(pattern), name) // Nothing in it can be malformed.
	return matched
}

// onlyStars leaves a pattern the one wildcard that the engines know.
var onlyStars = strings.NewReplacer(`\`, `\\`, `[`, `\[`, `?`, `\?`)

// templateAlias is an alias that a template gave a generation when it was made.
type templateAlias struct {
	Name    string       `json:"name"`
	Options aliasOptions `json:"options"`
}

// withholdAliases takes from a new, empty index the aliases that templates gave
// it. They are first noted in its stamp, for Point to give back when it goes live.
func (c *Cluster) withholdAliases(ctx context.Context, gen sink.Generation, index *description) error {
	var given []templateAlias
	var actions []object
	for name, options := range index.Aliases {
		if _, ours := options.tenant(); !ours && !owns(gen, name) {
			given = append(given, templateAlias{name, options})
			actions = append(actions, removeAlias(gen.Name(), name))
		}
	}
	if given == nil {
		return nil
	}
	mappings, err := c.stampedMappings(gen, given)
	if err != nil {
		return err
	}
	if err := c.change(ctx, http.MethodPut, pathOf(gen.Name())+"/_mapping", object{"_meta": mappings["_meta"]}); err != nil {
		return err
	}
	return c.changeAliases(ctx, actions)
}

func (d *description) templateAliases() []templateAlias {
	m, _ := d.meta()
	return m.TemplateAliases
}

func (d *description) hasFromTemplate(alias string) bool {
	return slices.ContainsFunc(d.templateAliases(), func(given templateAlias) bool { return given.Name == alias })
}

// moveTemplateAliases adds the actions that leave the aliases from templates on
// the live generation alone. It gets them along with the main alias and not again,
// so one that an operator removes stays away.
func (p *pointing) moveTemplateAliases() {
	live := p.indexes[p.gen.Name()]
	due := map[string]aliasOptions{}
	for _, index := range p.indexes {
		// A generation that an earlier release made has no note of its own to be rolled back to.
		m, _ := index.meta()
		if index == live || p.sibling(index) && live.templateAliases() == nil && m.Generation > p.gen.Number {
			for _, alias := range m.TemplateAliases {
				due[alias.Name] = alias.Options
			}
		}
	}
	for holder, index := range p.indexes {
		if index == live || !p.sibling(index) {
			continue
		}
		for name := range index.Aliases {
			_, planned := p.wanted[name]
			if _, moves := due[name]; !planned && (moves || index.hasFromTemplate(name)) {
				p.actions = append(p.actions, removeAlias(holder, name))
			}
		}
	}
	for name, options := range due {
		if _, planned := p.wanted[name]; !planned && !live.hasAlias(p.gen.Alias) {
			p.actions = append(p.actions, options.add(p.gen.Name(), name))
		}
	}
}
