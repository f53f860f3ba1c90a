package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"waldex/internal/model"
)

// Build resolves a definition against the answers to its Requests. A mistake in
// the definition is an *Error. A table or column that it uses and that is unfit
// gives an error that wraps the *model.Problem. For tenants that are discovered, it gives their model.
func Build(def *Definition, catalogs Catalogs) (*Index, error) {
	built, err := BuildAll(def, catalogs)
	return built.Model, err
}

// Built is all that a definition comes to.
type Built struct {
	// Model is its plan. For schemas or databases, that is the plan of the oldest among the most that have the same fields.
	Model *Index
	// Tenants has the plans of those that fit by themselves, and Mistakes why each of the others does not.
	Tenants  map[string]*Index
	Mistakes map[string]error
}

// BuildAll is Build with the plan of each schema or database. It fails if the definition holds for none.
func BuildAll(def *Definition, catalogs Catalogs) (Built, error) {
	if def.Tenant.Discovers() {
		return buildTenants(def, catalogs)
	}
	index, err := (&builder{def: def, catalogs: catalogs}).build()
	return Built{Model: index}, err
}

// builder makes one Index.
type builder struct {
	// keyless has the edges of tables that are so.
	keyless  []*site
	def      *Definition
	catalogs Catalogs
	index    *Index
	// tenant is set where the catalogs are one tenant's.
	tenant string
	// earlier is set by Replan.
	earlier *earlierPlan
	// firstEdges has the edge at which each of the root's embeds or watches starts.
	firstEdges map[string]model.Edge
}

// site is an edge in the making.
type site struct {
	*builder
	edge  model.Edge
	table *Table
	// path and at place an error that has no word of its own.
	path string
	at   Position
	// where is the condition on its rows, and through is set for a join table.
	where   Word
	through bool
	// given is the part of the definition's mappings that its objects go into.
	given object
	// inline names the members that have no field of their own there: those plucked or spread.
	inline []string
	// spreadKeys are mapped beside the fields of its objects.
	spreadKeys []member
}

func (b *builder) build() (*Index, error) {
	def := b.def
	b.firstEdges = map[string]model.Edge{}
	b.index = &Index{Name: def.Name, Settings: def.Settings, BothEngines: def.BothEngines, HardDeletes: def.HardDeletes}
	if !def.HardDeletes {
		b.index.PurgeAfter = cmp.Or(def.PurgeAfter, DefaultPurgeAfter)
	}
	root, err := b.addEdge("index "+Show(def.Name), def.Source.or(model.DefaultSource), def.Table)
	if err != nil {
		return nil, err
	}
	root.at, root.where, b.index.Key = def.At, def.Where, root.table.Key()
	if err := root.address(); err != nil {
		return nil, err
	}
	var members []member
	if def.Query.IsZero() {
		b.index.Root, root.given = &Node{}, root.givenRoot()
		members, err = root.object(b.index.Root, def.withTexts(), Word{})
	} else {
		members, err = root.query()
	}
	if err != nil {
		return nil, err
	}
	if b.tenant != "" {
		if members, err = root.tenantField(members); err != nil {
			return nil, err
		}
	}
	if members, err = root.vectors(members); err != nil {
		return nil, err
	}
	for _, s := range b.keyless {
		if err := s.fitKeyless(); err != nil {
			return nil, err
		}
	}
	if err := root.serving(); err != nil {
		return nil, err
	}
	if err := root.types(members); err != nil {
		return nil, err
	}
	if b.earlier != nil {
		if err := root.keepTypes(); err != nil {
			return nil, err
		}
	}
	for i := range b.index.Edges {
		// The rows that recurse finds are shaped, and followed further, as the first row is.
		if edge := &b.index.Edges[i]; edge.Recursive {
			first := &b.index.Edges[edge.Parent]
			edge.Columns, edge.AnyChange = append(edge.Columns, first.Columns...), first.AnyChange
			slices.Sort(edge.Columns)
			edge.Columns = slices.Compact(edge.Columns)
		}
	}
	return b.index, nil
}

func (b *builder) addEdge(path, source string, name TableRef) (*site, error) {
	s := &site{builder: b, edge: model.Edge(len(b.index.Edges)), path: path, at: name.At}
	catalog := b.catalogs[source]
	if catalog == nil {
		return nil, s.errorf(name.At, "no source is named %s; add it under sources", Show(source))
	}
	s.table = catalog.Named[name.TableName]
	switch {
	case s.table == nil && b.tenant != "":
		return nil, s.errorf(name.At, "%s %s has no table %s, and none is shared", b.def.Tenant.Noun(), Show(b.def.Tenant.NameOf(b.tenant)), name.TableName)
	case s.table == nil:
		return nil, s.errorf(name.At, "there is no table %s in %s%s", name.TableName, database(source), suggestTable(name.TableName, catalog.Others))
	case s.edge == model.RootEdge && s.table.lacksAnyKey():
		return nil, s.needsKey(name.At, "an index's own table needs one")
	case s.table.Unfit != nil:
		return nil, s.unfit(name.At, s.table.Unfit)
	case len(s.table.Identity) == 0 && !s.table.Keyless:
		return nil, s.errorf(name.At, "%s has no key; give it a primary key", s.table)
	}
	if s.table.Refused != nil {
		if err := b.refuse(s.unfit(name.At, s.table.Refused)); err != nil {
			return nil, err
		}
	}
	b.index.Edges = append(b.index.Edges, Edge{Table: s.table.ID})
	if s.table.Keyless {
		b.keyless = append(b.keyless, s)
	}
	for _, num := range s.table.Identity {
		if err := s.useScalar(name.At, s.table.Column(num), "the key of "+s.table.String()); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func database(source string) string {
	if source == model.DefaultSource {
		return "the database"
	}
	return "source " + source
}

// suggestTable goes by the name without its schema, which finds a table that is off the search path.
func suggestTable(name TableName, others []string) string {
	names := make([]string, len(others))
	for i, other := range others {
		parsed, _ := ParseTableName(other)
		names[i] = parsed.Name
	}
	best, near := nearest(name.Name, names)
	if len(others) == 0 {
		return "; check which database the url names"
	}
	written := others[slices.Index(names, best)]
	if strings.Contains(written, `"`) {
		written = "'" + strings.ReplaceAll(written, "'", "''") + "'"
	}
	if near {
		return "; did you mean table: " + written + "?"
	}
	return "; the nearest is table: " + written
}

func (s *site) errorf(at Position, format string, args ...any) error {
	return &Error{At: cmp.Or(at, s.at), Path: s.path, Message: fmt.Sprintf(format, args...)}
}

func (s *site) unfit(at Position, problem *model.Problem) error {
	return fmt.Errorf("%s%w", place(cmp.Or(at, s.at), s.path), problem)
}

// column finds a column by its exact name, with or without SQL's double quotes.
func (s *site) column(name Word) (*Column, error) {
	if column := s.table.find(name.Text); column != nil {
		return column, nil
	}
	return nil, s.errorf(name.At, "%s has no column %s%s", s.table, Show(name.Text), Suggest(name.Text, columnNames(s.table.Columns)))
}

func (t *Table) find(name string) *Column {
	unquoted, _ := unquote(name)
	return cmp.Or(columnNamed(t.Columns, name), columnNamed(t.Columns, unquoted))
}

func columnNamed(columns []Column, name string) *Column {
	if i := slices.IndexFunc(columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return &columns[i]
	}
	return nil
}

func columnNames(columns []Column) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	return names
}

// use makes the column one whose change matters to the edge.
func (s *site) use(at Position, column *Column) error {
	if column.Unfit != nil {
		return s.unfit(at, column.Unfit)
	}
	// A query may transform the shapes that it watches.
	if s.def.Query.IsZero() {
		if err := s.requireWGS84(at, column); err != nil {
			return err
		}
	}
	edge := &s.index.Edges[s.edge]
	if i, found := slices.BinarySearch(edge.Columns, column.Num); !found {
		edge.Columns = slices.Insert(edge.Columns, i, column.Num)
	}
	return nil
}

func (s *site) useScalar(at Position, column *Column, role string) error {
	if !column.Type.scalar() {
		return s.errorf(at, "%s cannot have the column %s; it takes columns that hold one plain value, such as a number, text or uuid",
			role, column.described())
	}
	return s.use(at, column)
}

func (c *Column) described() string { return fmt.Sprintf("%s (%s)", Show(c.Name), c.Type.sqlName()) }

// primaryKey is the replica identity's index where there is no other.
func (t *Table) primaryKey() []model.ColumnNum {
	if len(t.PrimaryKey) > 0 {
		return t.PrimaryKey
	}
	return t.Identity
}

// unique reports whether no two rows agree in all of the columns.
func (t *Table) unique(columns []model.ColumnNum) bool {
	return slices.ContainsFunc(append([][]model.ColumnNum{t.Identity, t.primaryKey()}, t.Uniques...), func(set []model.ColumnNum) bool {
		return len(set) > 0 && !slices.ContainsFunc(set, func(num model.ColumnNum) bool { return !slices.Contains(columns, num) })
	})
}
