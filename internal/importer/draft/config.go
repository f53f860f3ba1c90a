package draft

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Config is a config file in the making, with what its user must be told.
type Config struct {
	// Heading is the comment at the top.
	Heading string
	// Sources starts with the one under the source key.
	Sources []*Source
	// Engine is OpenSearch unless it is set.
	Engine model.Engine
	// SearchAddress is the default for its URL's variable, and SearchKeys are
	// suggestions for the rest of that section, which are commented out.
	SearchAddress string
	SearchKeys    Map
	Indexes       []*Index

	// Lost is what did not carry over, Differences is how the documents will
	// differ, and ToDo is what is left for the user.
	Lost, Differences, ToDo Notes
}

// Notes are sentences for the user, each of them once.
type Notes []string

// Addf adds a note.
func (n *Notes) Addf(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(*n, note) {
		*n = append(*n, note)
	}
}

// Source is one database.
type Source struct {
	// Address is the default for its variable.
	Address string
	// Slot is empty for the default.
	Slot string
	// Database is nil if the catalog was not read.
	Database Database
	name     string
}

// Object is what an index or an embed takes from its table.
type Object struct {
	Table plan.TableName
	Fields
	Embeds []*Embed
	// Off is why the whole is commented out.
	Off string
	// columnNotes and embedNotes are comments that follow the columns and the embeds.
	columnNotes, embedNotes Notes
}

// Index is one entry under indexes.
type Index struct {
	Name   string
	Source *Source
	Object
	// ID is empty for the primary key, unless IDTemplate is set.
	ID                 []string
	IDTemplate         string
	Routing            string
	Where              string
	HardDeletes        bool
	Aliases            []string
	Settings, Mappings Map
	Comment            string
}

// Withhold comments the index out because it might show what another tool hid. Uncommented
// as it stands, it takes no row.
func (i *Index) Withhold(reason string) {
	if !strings.Contains(i.Off, reason) {
		i.Off = strings.TrimSpace(i.Off + " " + reason)
	}
	i.Where = "false"
}

// Embed is a table joined to the enclosing one.
type Embed struct {
	Name string
	Object
	// Join and ThroughJoin pair columns, and are empty to follow the foreign key.
	Join, ThroughJoin Map
	Through           plan.TableName
	As                string
	// Pluck is set if the one field stands for the whole object.
	Pluck bool
	// When, Where and ThroughWhere are conditions on the enclosing row, the embed's and the join table's.
	When, Where, ThroughWhere string
	// Aggregate takes the place of the fields.
	Aggregate string
}

// Walk visits the embeds that are not commented out, each with the path of its field.
func (o *Object) Walk(prefix string, visit func(path string, embed *Embed)) {
	for _, embed := range o.Embeds {
		if embed.Off == "" {
			visit(prefix+embed.Name, embed)
			embed.Walk(prefix+embed.Name+".", visit)
		}
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9_]+`)

// AddSource adds a database. Any but the first takes its name and its variable from label.
func (c *Config) AddSource(label string, source *Source) *Source {
	source.name = model.DefaultSource
	if len(c.Sources) > 0 {
		source.name = unused(cmp.Or(strings.Trim(notInName.ReplaceAllString(strings.ToLower(label), "_"), "_"), "other"), func(name string) bool {
			return slices.ContainsFunc(c.Sources, func(s *Source) bool { return s.name == name })
		})
		c.ToDo.Addf("Set $%s to the URL of the database %s.", source.variable(), plan.Show(label))
	}
	c.Sources = append(c.Sources, source)
	return source
}

// UseCatalog gives the first source its catalog, and says so if the other tool names another database.
func (c *Config) UseCatalog(db Database, named string) {
	if c.Sources[0].Database = db; db.Name() != "" && db.Name() != named {
		c.ToDo.Addf("The catalog that was read is that of the database %s, and the input names %s. Make sure that they have the same tables.",
			plan.Show(db.Name()), plan.Show(named))
	}
}

func (s *Source) variable() string {
	if s.name == model.DefaultSource {
		return "DATABASE_URL"
	}
	return "DATABASE_URL_" + strings.ToUpper(s.name)
}

func unused(name string, taken func(string) bool) string {
	free := name
	for n := 2; taken(free); n++ {
		free = fmt.Sprintf("%s_%d", name, n)
	}
	return free
}

var notInIndexName = regexp.MustCompile(`[^\p{Ll}\p{Lo}0-9_.-]+`)

// AddIndex adds an index, under another name if the config cannot hold its own. It reports whether the name stayed.
func (c *Config) AddIndex(index *Index) bool {
	wanted := index.Name
	valid := cmp.Or(strings.TrimLeft(notInIndexName.ReplaceAllString(strings.ToLower(wanted), "_"), "_.-"), "index")
	index.Name = unused(valid, func(name string) bool {
		return slices.ContainsFunc(c.Indexes, func(other *Index) bool { return other.Name == name })
	})
	c.Indexes = append(c.Indexes, index)
	return index.Name == wanted
}

// Empty reports whether no index is left that is not commented out.
func (c *Config) Empty() bool {
	return !slices.ContainsFunc(c.Indexes, func(index *Index) bool { return index.Off == "" })
}

// YAML is the file's text.
func (c *Config) YAML() string {
	var top, others, indexes Map
	for _, source := range c.Sources {
		keys := Map{{Key: "url", Value: reference(source.variable(), source.Address)}}
		if source.Slot != "" {
			keys = keys.With("slot", source.Slot)
		}
		if source.name == model.DefaultSource {
			top = top.With(source.name, section(keys))
		} else {
			others = others.With(source.name, section(keys))
		}
	}
	if others != nil {
		top = top.With("sources", section(others))
	}
	search := section{{Key: "url", Value: reference(c.Engine.Words("{ENGINE}_URL"), c.SearchAddress)}}
	for _, entry := range c.SearchKeys {
		entry.off = true
		search = append(search, entry)
		if entry.Key == "username" {
			search = append(search, Entry{Key: "password", Value: reference(c.Engine.Words("{ENGINE}_PASSWORD"), ""), off: true})
		}
	}
	for _, index := range c.Indexes {
		indexes = append(indexes, Entry{Key: index.Name, Value: section(index.entries()), comment: cmp.Or(index.Off, index.Comment), off: index.Off != ""})
	}
	parts := []string{strings.Join(comment(c.Heading), "\n")}
	for _, entry := range top.With(c.Engine.Words("{engine}"), search).With("indexes", section(indexes)) {
		parts = append(parts, strings.Join(Map{entry}.lines(), "\n"))
	}
	return strings.Join(parts, "\n\n") + "\n"
}

func reference(variable, fallback string) expanding {
	if fallback != "" {
		variable += ":-" + fallback
	}
	return expanding("${" + variable + "}")
}

// add appends an entry if it is needed.
func (m *Map) add(needed bool, key string, value any) {
	if needed {
		*m = append(*m, Entry{Key: key, Value: value})
	}
}

func (i *Index) entries() Map {
	var m Map
	m.add(i.Source.name != model.DefaultSource, "source", i.Source.name)
	m.add(true, "table", i.Table.String())
	m.add(len(i.ID) > 0, "id", list(i.ID))
	m.add(i.IDTemplate != "", "id", i.IDTemplate)
	m.add(i.Routing != "", "routing", i.Routing)
	m.add(i.HardDeletes, "deletes", "hard")
	m.add(len(i.Aliases) > 0, "aliases", list(i.Aliases))
	m.add(i.Where != "", "where", i.Where)
	m = slices.Concat(m, i.Fields.entries(false), i.columnNotes.remarks(), i.embeds(), i.embedNotes.remarks())
	m.add(len(i.Settings) > 0, "settings", i.Settings)
	m.add(len(i.Mappings) > 0, "mappings", i.Mappings)
	return m
}

func (n *Notes) remarks() Map {
	var m Map
	for _, note := range *n {
		m = append(m, Entry{Value: remark(note)})
	}
	return m
}

func (o *Object) embeds() Map {
	var embeds section
	for _, embed := range o.Embeds {
		entry := Entry{Key: embed.Name, Value: section(embed.entries()), comment: embed.Off, off: embed.Off != ""}
		if embed.terse {
			entry.Value = row(embed.entries())
		}
		embeds = append(embeds, entry)
	}
	var m Map
	m.add(len(embeds) > 0, "embed", embeds)
	return m
}

func (e *Embed) entries() Map {
	var m Map
	m.add(e.Table != plan.TableName{Name: e.Name}, "table", e.Table.String())
	through := Map{{Key: "table", Value: e.Through.String()}}
	through.add(e.ThroughJoin != nil, "join", e.ThroughJoin)
	through.add(e.ThroughWhere != "", "where", e.ThroughWhere)
	m.add(e.Through.Name != "" && len(through) == 1, "through", e.Through.String())
	m.add(len(through) > 1, "through", through)
	m.add(e.Join != nil, "join", e.Join)
	m.add(e.When != "", "when", e.When)
	m.add(e.Where != "", "where", e.Where)
	m.add(e.As != "", "as", e.As)
	if e.Aggregate != "" {
		return m.With("aggregate", e.Aggregate)
	}
	m = append(m, e.Fields.entries(e.Pluck)...)
	if e.Pluck && e.List[0].Expression == "" {
		m = m.With("pluck", e.List[0].Column)
	} else if e.Pluck {
		m = m.With("pluck", e.List[0].Name)
	}
	return slices.Concat(m, e.columnNotes.remarks(), e.embeds())
}
