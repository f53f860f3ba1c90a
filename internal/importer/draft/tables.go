package draft

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"waldex/internal/plan"
)

const (
	// maxFields keeps clear of OpenSearch's 1,000 mapped fields, of which a text takes two.
	maxFields = 450
	// maxEmbeds keeps clear of the tables that one index may use.
	maxEmbeds = 40
	// maxChildren and maxCounts keep a config short, and few tables in the stream.
	maxChildren, maxCounts = 8, 5
)

// FromTables draws an index for each table, with its parents, its children and what join tables link it to.
func FromTables(db Database, address string, tables []plan.TableName) (*Config, error) {
	c := &Config{Heading: "Drawn from the foreign keys by `waldex init`. Whoever can search an index can read all of its fields, " +
		"and private columns are found by name alone, so read the lists. Next, run `waldex check`."}
	source := c.AddSource("", &Source{Address: address, Database: db})
	for i, name := range tables {
		if slices.Contains(tables[:i], name) {
			continue
		}
		index := &Index{Name: "index", Source: source, Object: Object{Table: name}}
		if err := db.refusal(*index); err != nil {
			return nil, withoutPlace(err)
		}
		table := db.Find(name)
		index.Name, index.Object = words(table.Name), db.object(table, nil)
		index.Where = alive(table)
		if names := hidingColumns(table); names != nil {
			index.columnNotes.Addf("If %s hides rows from some readers, say so in where, or filter each search.", Names(names))
		}
		if key := ColumnNames(table, table.PrimaryKey); slices.ContainsFunc(key, func(column string) bool { return Private(column) != "" }) {
			index.Comment = "The ids are made of " + Names(key) + ", which looks private. Set id to another unique column."
		}
		db.addEmbeds(index, table)
		db.noteHiddenEmbeds(index)
		c.AddIndex(index)
	}
	return c, nil
}

// noteHiddenEmbeds names those whose rows the index's own where would not hide, such as a private post that is replied to.
func (d Database) noteHiddenEmbeds(index *Index) {
	var embeds []string
	index.Walk("", func(path string, embed *Embed) {
		if names := hidingColumns(d.Find(embed.Table)); names != nil && embed.Aggregate == "" {
			embeds = append(embeds, path+" ("+Names(names)+")")
		}
	})
	if embeds != nil {
		index.embedNotes.Addf("Embedded rows may be hidden too: %s. Each embed needs a where of its own for that.", strings.Join(embeds, ", "))
	}
}

var place = regexp.MustCompile(`^index index: (embed ("(\\.|[^"\\])*"|[^:]*): )*`)

// withoutPlace is for errors about a text that the user has not seen.
func withoutPlace(err error) error {
	return &plan.Error{Message: place.ReplaceAllString(err.Error(), "")}
}

// addEmbeds takes the parents, then the children, then the counts that say most, and names the rest.
func (d Database) addEmbeds(index *Index, root *Table) {
	var children, counts []*Embed
	var omitted omissions
	for _, table := range d {
		for _, key := range d.relations(table) {
			switch {
			case key.parent == nil && table != root:
				omitted.add("polymorphic, and not known to point here", table.Name)
			case key.parent == nil:
				index.embedNotes.Addf("%s", key.advice())
			case key.parent == root:
				if embed := d.child(key); embed.Aggregate == "" {
					children = append(children, embed)
				} else if index.index(embed.Name) < 0 { // Otherwise the application keeps that count.
					counts = append(counts, embed)
				}
			}
		}
	}
	slices.SortStableFunc(counts, func(a, b *Embed) int {
		first, second := d.Find(a.Table), d.Find(b.Table)
		return cmp.Or(cmp.Compare(interest(second), interest(first)), cmp.Compare(second.Rows, first.Rows))
	})
	fields, used := len(index.List), 0
	take := func(embeds []*Embed, most int) {
		for _, embed := range embeds {
			size := len(embed.List) + 1
			for _, inner := range embed.Embeds {
				size += len(inner.List) + 1
			}
			if embed.Off == "" && (most == 0 || fields+size > maxFields || used+1+len(embed.Embeds) > maxEmbeds) {
				embed.Off = "to keep the document small"
			}
			if d.vet(index.Table, embed); embed.Off != "" {
				omitted.add(embed.Off, cmp.Or(embed.Through.Name, embed.Table.Name))
				continue
			}
			fields, used, most = fields+size, used+1+len(embed.Embeds), most-1
			index.adopt(embed)
		}
	}
	take(d.parents(root, nil), maxEmbeds)
	take(children, maxChildren)
	take(counts, maxCounts)
	for _, group := range omitted {
		index.embedNotes.Addf("Not embedded: %s (%s).", Names(group.names), group.reason)
	}
}

// omissions are the names of what is left out, by reason.
type omissions []omission

type omission struct {
	reason string
	names  []string
}

func (o *omissions) add(reason, name string) {
	if i := slices.IndexFunc(*o, func(group omission) bool { return group.reason == reason }); i < 0 {
		*o = append(*o, omission{reason, []string{name}})
	} else if group := &(*o)[i]; !slices.Contains(group.names, name) {
		group.names = append(group.names, name)
	}
}

// vet leaves out an embed that check would refuse.
func (d Database) vet(enclosing plan.TableName, embed *Embed) {
	if embed.Off != "" {
		return
	}
	if err := d.refusal(Index{Name: "index", Object: Object{Table: enclosing, Embeds: []*Embed{embed}}}); err != nil {
		// A comment is wrapped anew, so the line break before a problem's fix would be lost.
		embed.Off = strings.Replace(withoutPlace(err).Error(), "\n", ";", 1)
	}
}

// adopt adds an embed under a name that is free.
func (o *Object) adopt(embed *Embed) {
	taken := func(name string) bool {
		return o.index(name) >= 0 || slices.ContainsFunc(o.Embeds, func(e *Embed) bool { return e.Name == name })
	}
	if taken(embed.Name) {
		kind := singular(words(embed.Table.Name))
		if strings.HasSuffix(words(embed.Name), kind) {
			kind = "details"
		}
		embed.Name = unused(embed.Name+"_"+kind, taken)
	}
	o.Embeds = append(o.Embeds, embed)
}
