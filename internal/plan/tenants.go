package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"waldex/internal/model"
)

// A tenant that is a schema or a database has a plan of its own, in which its name is a
// constant. The plan of one of them, the model, gives the index its fields and their types.

// MaxTenants is how many schemas or databases one index may have.
const MaxTenants = 2000

// Discovers reports whether the tenants are schemas or databases. t may be nil.
func (t *Tenancy) Discovers() bool { return t != nil && t.Column.IsZero() }

// BySchema reports whether they are schemas. t may be nil.
func (t *Tenancy) BySchema() bool { return t != nil && !t.Schema.IsZero() }

func (t *Tenancy) template() Word { return cmp.Or(t.Schema, t.Database) }

// Noun is "schema" or "database".
func (t *Tenancy) Noun() string {
	if t.BySchema() {
		return "schema"
	}
	return "database"
}

// NameOf gives the name of a tenant's schema or database.
func (t *Tenancy) NameOf(tenant string) string {
	return strings.Replace(t.template().Text, TenantPlaceholder, tenant, 1)
}

// TenantOf gives the tenant whose schema or database has a name, unless that does not fit the template or is excepted.
func (t *Tenancy) TenantOf(name string) (tenant string, is bool) {
	before, after, _ := strings.Cut(t.template().Text, TenantPlaceholder)
	tenant, starts := strings.CutPrefix(name, before)
	tenant, ends := strings.CutSuffix(tenant, after)
	system := t.BySchema() && (strings.HasPrefix(name, "pg_") || name == "information_schema")
	return tenant, starts && ends && tenant != "" && !system && !slices.Contains(t.Except, tenant)
}

// Successor gives the tenant that an earlier definition's comes to be: itself, or another if the
// template takes its schema's or database's name apart otherwise. It is empty for one that is left out.
func (t *Tenancy) Successor(earlier *Tenancy, tenant string) string {
	if next, is := t.TenantOf(earlier.NameOf(tenant)); is {
		return next
	}
	return ""
}

// TenantName is that of the schema's or database's tenant whose plan this is, or empty.
func (x *Index) TenantName() string {
	if x.Tenant == nil {
		return ""
	}
	return x.Tenant.Name
}

// SourceName is that of the index's own table.
func (d *Definition) SourceName() string { return d.Source.or(model.DefaultSource) }

// TableNames lists the tables that a definition names.
func (d *Definition) TableNames() []TableName {
	return Requests([]*Definition{d})[d.SourceName()].Names
}

// InSchemas asks for the tables of some names in every schema whose name starts and ends so.
type InSchemas struct {
	Prefix, Suffix string
	Tables         []string
}

func (t *Tenancy) inSchemas(names []TableName) InSchemas {
	var in InSchemas
	in.Prefix, in.Suffix, _ = strings.Cut(t.Schema.Text, TenantPlaceholder)
	for _, name := range names {
		if name.Schema == "" {
			in.Tables = append(in.Tables, name.Name)
		}
	}
	return in
}

// TenantCatalogs gives, by tenant, what a definition's names mean for each that has its table.
func TenantCatalogs(def *Definition, catalog *Catalog) map[string]Catalogs {
	tenants, names := map[string]Catalogs{}, def.TableNames()
	if !def.Tenant.BySchema() {
		for name, own := range catalog.Databases {
			if tenant, is := def.Tenant.TenantOf(name); is && own.Named[def.Table.TableName] != nil {
				tenants[tenant] = Catalogs{def.SourceName(): own, own.Named[def.Table.TableName].ID.Source: own}
			}
		}
		return tenants
	}
	for root := range catalog.Named {
		tenant, is := def.Tenant.TenantOf(root.Schema)
		if !is || root.Name != def.Table.Name {
			continue
		}
		own := &Catalog{Named: map[TableName]*Table{}, Tables: catalog.Tables}
		for _, name := range names {
			table := cmp.Or(catalog.Named[TableName{Schema: cmp.Or(name.Schema, root.Schema), Name: name.Name}], catalog.Named[name])
			// A search path that leads through another tenant's schema must not lend its rows.
			if table != nil && (name.Schema != "" || table.Schema == root.Schema || !def.hasTenantIn(table.Schema, catalog)) {
				own.Named[name] = table
			}
		}
		tenants[tenant] = Catalogs{def.SourceName(): own}
	}
	return tenants
}

func (d *Definition) hasTenantIn(schema string, catalog *Catalog) bool {
	_, fits := d.Tenant.TenantOf(schema)
	return fits && catalog.Named[TableName{Schema: schema, Name: d.Table.Name}] != nil
}

func buildTenants(def *Definition, catalogs Catalogs) (Built, error) {
	mistake := func(format string, args ...any) error {
		return &Error{At: def.Tenant.template().At, Path: "index " + Show(def.Name), Message: fmt.Sprintf(format, args...)}
	}
	if catalogs[def.SourceName()] == nil {
		return Built{}, mistake("no source is named %s; add it under sources", Show(def.SourceName()))
	}
	each := TenantCatalogs(def, catalogs[def.SourceName()])
	if len(each) == 0 {
		return Built{}, mistake("no %s fits %s and has the table %s; make one tenant first, since its tables give the index its fields",
			def.Tenant.Noun(), Show(def.Tenant.template().Text), def.Table.TableName)
	} else if len(each) > MaxTenants {
		return Built{}, mistake("%d %ss fit, and an index may have %d; divide them among clusters, each with its own template or except",
			len(each), def.Tenant.Noun(), MaxTenants)
	}
	found, names := Built{Tenants: map[string]*Index{}, Mistakes: map[string]error{}}, slices.Sorted(maps.Keys(each))
	shapes, alike := map[*Index]string{}, map[string]int{}
	for _, tenant := range names {
		index, err := (&builder{def: def, catalogs: each[tenant], tenant: tenant}).build()
		if err != nil {
			found.Mistakes[tenant] = err
			continue
		}
		shape, _ := json.Marshal(index.Types) // It has only texts and flags.
		found.Tenants[tenant], shapes[index] = index, string(shape)
		alike[string(shape)]++
	}
	if len(found.Tenants) == 0 {
		return Built{}, found.Mistakes[names[0]]
	}
	found.Model = slices.MinFunc(slices.Collect(maps.Values(found.Tenants)), func(a, b *Index) int {
		return cmp.Or(alike[shapes[b]]-alike[shapes[a]], cmp.Compare(a.Key.Table.OID, b.Key.Table.OID), cmp.Compare(a.TenantName(), b.TenantName()))
	})
	return found, nil
}

// ReplanTenant plans a definition for one tenant so that its documents fit the index that was made from a model.
func ReplanTenant(def *Definition, tenant string, made *Index, madeFrom []*Table, catalogs Catalogs, fit Fit) (*Index, error) {
	tables := map[model.TableID]*Table{}
	for _, table := range madeFrom {
		tables[table.ID] = table
	}
	return (&builder{def: def, catalogs: catalogs, tenant: tenant}).replan(made, tables, func(made, next *Index) error {
		if next.SameMappings(made) {
			return nil
		}
		return fit(made, next)
	})
}

// tenantField adds the field that names the tenant.
func (s *site) tenantField(members []member) ([]member, error) {
	name, root := s.def.Tenant.Field, s.index.Root
	taken := slices.Concat(memberNames(members), root.Exclude, root.Spread)
	for _, input := range root.Inputs {
		taken = append(taken, input.Name)
	}
	for _, embed := range root.Embeds {
		taken = append(taken, embed.Name)
	}
	if slices.Contains(taken, name.Text) {
		return nil, s.errorf(name.At, "the tenant goes in the field %s, and another field or column has that name; "+
			"rename that, or choose another with field under tenant", Show(name.Text))
	}
	s.spreadKeys = slices.DeleteFunc(s.spreadKeys, func(key member) bool { return key.name == name.Text })
	root.Computed = append(root.Computed, Computed{Name: name.Text, Expression: strconv.Quote(s.tenant)})
	return append(members, member{name: name.Text, at: name.At, mapping: &FieldType{Kind: KeywordField}}), nil
}

// tenantID writes the tenant into the literals of an id, and gives the columns that are left.
func (s *site) tenantID(format *IDFormat, names []Word) ([]Word, error) {
	format.Tenant = escapeID.Replace(s.tenant) + "|"
	if len(names) == 0 {
		return nil, nil
	}
	shared := func(why string) error {
		return s.errorf(names[0].At, "two tenants could have the same id, since %s; leave id out for TENANT|KEY, or write it as in id: \"{tenant}:{slug}\"", why)
	}
	isTenant := func(name Word) bool { return "{"+name.Text+"}" == TenantPlaceholder }
	at, literals := slices.IndexFunc(names, isTenant), format.Literals
	if at < 0 || literals == nil {
		return nil, shared("it is no template with " + TenantPlaceholder)
	}
	columns := slices.Delete(slices.Clone(names), at, at+1)
	if len(columns) == 0 || slices.ContainsFunc(columns, isTenant) {
		return nil, s.errorf(names[0].At, "id needs %s once, and at least one column", TenantPlaceholder)
	} else if at > 0 && at < len(columns) {
		return nil, shared(TenantPlaceholder + " is between its columns")
	}
	format.Literals = slices.Replace(slices.Clone(literals), at, at+2, literals[at]+s.tenant+literals[at+1])

	// between is read from the tenant's side.
	between := []rune(literals[max(at, 1)])
	if at > 0 {
		slices.Reverse(between)
	}
	column, err := s.column(columns[0])
	switch {
	case err != nil:
		return nil, err
	case len(columns) == 1 && column.Type.Name == "uuid": // its length tells where the tenant ends
		return columns, nil
	case len(between) == 0:
		return nil, shared("nothing separates " + TenantPlaceholder + " from a column")
	}
	ambiguous := strings.ContainsRune(s.tenant, between[0])
	if last := between[len(between)-1]; len(columns) == 1 && column.Type.Class == Integer && (last < '0' || last > '9') {
		// A number cannot hold the separator, unless that is its sign.
		ambiguous = at == 0 && strings.HasSuffix(s.tenant+literals[1], literals[1]+"-")
	}
	if ambiguous {
		return nil, shared(fmt.Sprintf("the name of tenant %s holds the %q that sets it apart", Show(s.tenant), between[0]))
	}
	return columns, nil
}

// TenantOfID finds among the plans of tenants the one that gives an id, or nil.
func TenantOfID(plans []*Index, id model.DocumentID) (found *Index) {
	for _, p := range plans {
		// "a-b-1" also reads as the key "b-1" of tenant a.
		if p.ByID.ID != nil && p.ByID.ID.Readings(string(id)) != nil && (found == nil || len(p.TenantName()) > len(found.TenantName())) {
			found = p
		}
	}
	return found
}

// ErrNoTenant is for an id that is none of any tenant's.
var ErrNoTenant = errors.New("no tenant has such ids; by default they are TENANT|KEY")

// SameTenantDocuments reports whether two plans of a tenant give the same documents from the same marks.
func SameTenantDocuments(a, b *Index) bool {
	sameJoin := func(a, b Edge) bool { return a.Table == b.Table && a.From.Equal(&b.From) && a.To.Equal(&b.To) }
	return slices.EqualFunc(a.Edges, b.Edges, sameJoin) && model.SameJSON(a.Root, b.Root) && a.ByID.Equal(&b.ByID) && model.SameJSON(a.RootOrder, b.RootOrder)
}
