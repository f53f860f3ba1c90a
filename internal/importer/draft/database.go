package draft

import (
	"slices"
	"strings"

	"waldex/internal/config"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// Table is a table or a view of a Database.
type Table = replication.ListedTable

// Database is what a catalog holds. It is nil where none was read.
type Database []*Table

// Name is the database's name, or "" if that is not known.
func (d Database) Name() string {
	if len(d) == 0 {
		return ""
	}
	return d[0].Database
}

// Find gives nil for a table that is not there.
func (d Database) Find(name plan.TableName) *Table {
	return d.first(func(t *Table) bool {
		return t.Name == name.Name && (t.Schema == name.Schema || name.Schema == "" && t.Visible)
	})
}

func (d Database) byOID(oid model.OID) *Table {
	return d.first(func(t *Table) bool { return t.OID == oid })
}

func (d Database) first(matches func(*Table) bool) *Table {
	if i := slices.IndexFunc(d, matches); i >= 0 {
		return d[i]
	}
	return nil
}

// Shorten leaves out the schema public, unless the search path is known to lead elsewhere.
func (d Database) Shorten(schema, name string) plan.TableName {
	full := plan.TableName{Schema: schema, Name: name}
	if table := d.Find(full); schema == "public" && (table == nil || table.Visible) {
		return plan.TableName{Name: name}
	}
	return full
}

// ColumnNames names the given columns of a table.
func ColumnNames(table *Table, nums []model.ColumnNum) []string {
	names := make([]string, len(nums))
	for i, num := range nums {
		names[i] = table.Column(num).Name
	}
	return names
}

// refusal is what check would say of an index's text, or nil. Without a catalog, only its form is judged.
func (d Database) refusal(index Index) error {
	index.Source, index.Off = &Source{name: model.DefaultSource}, ""
	alone := Config{Sources: []*Source{index.Source}, Indexes: []*Index{&index}}
	file, err := config.Read("", strings.NewReader(alone.YAML()))
	if err != nil {
		return err
	}
	definitions, err := file.Definitions()
	if err != nil || d == nil {
		return err
	}
	catalog := &plan.Catalog{Named: map[plan.TableName]*plan.Table{}}
	for _, name := range plan.Requests(definitions)[model.DefaultSource].Names {
		if table := d.Find(name); table != nil {
			catalog.Named[name] = table.Table
			continue
		}
		catalog.Others = nil
		for _, other := range d {
			catalog.Others = append(catalog.Others, d.Shorten(other.Schema, other.Name).String())
		}
	}
	_, err = plan.Build(definitions[0], plan.Catalogs{model.DefaultSource: catalog})
	return err
}
