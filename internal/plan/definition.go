package plan

import (
	"encoding/json"
	"slices"
	"time"

	"waldex/internal/model"
)

// Position is a place in the config file. It is zero in a definition from the log.
type Position struct {
	File string
	Line int
}

// Word is a name or an expression, and where it was written. Its JSON is the text alone.
type Word struct {
	Text string
	At   Position
}

// IsZero reports whether the word was left out.
func (w Word) IsZero() bool { return w.Text == "" }

// MarshalText gives the text.
func (w Word) MarshalText() ([]byte, error) { return []byte(w.Text), nil }

// UnmarshalText sets the text.
func (w *Word) UnmarshalText(text []byte) error {
	*w = Word{Text: string(text)}
	return nil
}

// Definition is one index as the file describes it. Two are the same if their
// JSON is, which has no positions, addresses or credentials.
type Definition struct {
	Name string `json:"name"`
	Selection
	// ID and IDTemplate are both empty for the primary key.
	ID         []Word `json:"id,omitempty"`
	IDTemplate Word   `json:"id_template,omitzero"`
	Routing    Word   `json:"routing,omitzero"`
	// Query, when set, gives the documents, and Embeds are the tables it watches.
	Query Word `json:"query,omitzero"`
	// Refresh is a period, NeverRefresh, or zero where the file has none.
	Refresh time.Duration `json:"refresh,omitempty" format:"2"`

	// Vectors are sorted by name.
	Vectors []Embedding `json:"vectors,omitempty" format:"2"`

	HardDeletes bool `json:"hard_deletes,omitempty"`
	// PurgeAfter is zero for DefaultPurgeAfter.
	PurgeAfter time.Duration `json:"purge_after,omitempty"`
	// Settings and Mappings are JSON objects with sorted keys.
	Settings   json.RawMessage `json:"settings,omitempty"`
	Mappings   json.RawMessage `json:"mappings,omitempty"`
	MappingsAt Position        `json:"-" at:"mappings"`

	Urgent  []Word `json:"urgent,omitempty"`
	Aliases []Word `json:"aliases,omitempty"`
	// To is sorted, and empty for model.DefaultTarget alone.
	To []string `json:"to,omitempty"`
	// BothEngines is set if To has an OpenSearch and an Elasticsearch.
	BothEngines bool      `json:"both_engines,omitempty" format:"2"`
	Tenant      *Tenancy  `json:"tenant,omitempty"`
	Validate    []Search  `json:"validate,omitempty"`
	Verify      *Schedule `json:"verify,omitempty"`
}

// Targets names where the index goes.
func (d *Definition) Targets() []string {
	if len(d.To) == 0 {
		return []string{model.DefaultTarget}
	}
	return d.To
}

// MaxIndexes is how many a cluster may have. Each costs memory on the leader, a share of
// each reading of the catalog, and shards in its target.
const MaxIndexes = 1000

// DefaultPurgeAfter is how long a tombstone stays unless the definition says.
const DefaultPurgeAfter = time.Hour

// Selection is what an index or an embed takes from its table.
type Selection struct {
	// At is where the index or the embed is named.
	At Position `json:"-"`
	// Source is empty for that of the enclosing table, or model.DefaultSource.
	Source Word     `json:"source,omitzero"`
	Table  TableRef `json:"table"`
	// All stands for every column, in place of Columns.
	All      bool        `json:"all,omitempty"`
	Columns  []ColumnRef `json:"columns,omitempty"`
	Embeds   []*Embed    `json:"embeds,omitempty"`
	Where    Word        `json:"where,omitzero"`
	Computed []Formula   `json:"computed,omitempty"`
	Exclude  []Word      `json:"exclude,omitempty"`
	Spread   []Word      `json:"spread,omitempty" format:"2"`
}

// TableRef is a table's name, and where it was written.
type TableRef struct {
	TableName
	At Position `json:"-"`
}

// ColumnRef is a listed column. Field is empty unless it is renamed.
type ColumnRef struct {
	Field  string `json:"field,omitempty"`
	Column Word   `json:"column"`
}

// Formula is a computed field as written.
type Formula struct {
	Name       string `json:"name"`
	Expression Word   `json:"expression"`
}

// Embed is a table joined to the enclosing one.
type Embed struct {
	Name string `json:"name"`
	Selection
	// When is a condition on the enclosing row.
	When Word `json:"when,omitzero" format:"2"`
	// Unjoined is set for join: {}.
	Unjoined bool `json:"unjoined,omitempty" format:"2"`
	// Join is empty to follow the one foreign key. With Through, it starts from
	// the join table.
	Join    []Pair   `json:"join,omitempty"`
	Through *Through `json:"through,omitempty"`
	Recurse []Pair   `json:"recurse,omitempty"`
	OrderBy []Term   `json:"order_by,omitempty"`
	Limit   int      `json:"limit,omitempty"`
	// As is AsList, AsObject, or empty to go by the join.
	As      Word `json:"as,omitzero"`
	Pluck   Word `json:"pluck,omitzero"`
	Flatten bool `json:"flatten,omitempty"`
	// Aggregate goes only with a table, its joins and their conditions.
	Aggregate *Call `json:"aggregate,omitempty" format:"2"`
}

// The values of Embed.As.
const (
	AsList   = "list"
	AsObject = "object"
)

// Pair equates a value of the table that a join starts from with one of the table it
// leads to. Each is a column or an expression.
type Pair struct {
	From Word `json:"from"`
	To   Word `json:"to"`
}

// Through is the join table of a many-to-many embed.
type Through struct {
	// Source is empty for that of the embedded table.
	Source Word     `json:"source,omitzero"`
	Table  TableRef `json:"table"`
	// Join leads here from the enclosing table. It is empty to follow the foreign key.
	Join []Pair `json:"join,omitempty"`
	// Where and OrderBy are of the join table's rows.
	Where   Word   `json:"where,omitzero" format:"2"`
	OrderBy []Term `json:"order_by,omitempty" format:"2"`
}

// Term is one item of order_by.
type Term struct {
	Column     Word `json:"column"`
	Descending bool `json:"descending,omitempty"`
	NullsFirst bool `json:"nulls_first,omitempty"`
}

// Request is what to ask of one database's catalog.
type Request struct {
	Names   []TableName
	OIDs    []model.OID
	Queries []string
	// InSchemas adds the names that it finds to Names.
	InSchemas []InSchemas
	// InDatabases asks for Catalog.Databases.
	InDatabases []*Definition
	// Quietly leaves out Catalog.Others, where names are expected to be missing.
	Quietly bool
}

// Catalogs are the answers to requests, by the source's name.
type Catalogs = map[string]*Catalog

// Requests gives, by the source's name, what Build needs for the definitions.
func Requests(defs []*Definition) map[string]Request {
	requests := map[string]Request{}
	ask := func(source string, table TableRef) {
		request := requests[source]
		request.Names = appendNew(request.Names, table.TableName)
		requests[source] = request
	}
	var visit func(s *Selection, source string)
	visit = func(s *Selection, source string) {
		ask(source, s.Table)
		for _, embed := range s.Embeds {
			own := embed.Source.or(source)
			if embed.Through != nil {
				ask(embed.Through.Source.or(own), embed.Through.Table)
			}
			visit(&embed.Selection, own)
		}
	}
	for _, def := range defs {
		source := def.Source.or(model.DefaultSource)
		visit(&def.Selection, source)
		if def.Tenant.BySchema() {
			request := requests[source]
			request.InSchemas = append(request.InSchemas, def.Tenant.inSchemas(request.Names))
			requests[source] = request
		}
		if def.Tenant.ByDatabase() {
			request := requests[source]
			request.InDatabases = append(request.InDatabases, def)
			requests[source] = request
		}
		if !def.Query.IsZero() {
			request := requests[source]
			request.Queries = appendNew(request.Queries, def.Query.Text)
			requests[source] = request
		}
	}
	return requests
}

func (w Word) or(fallback string) string {
	if w.IsZero() {
		return fallback
	}
	return w.Text
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// Uses gives the columns of each table that the indexes need, ascending.
func Uses(indexes ...*Index) map[model.TableID][]model.ColumnNum {
	uses := map[model.TableID][]model.ColumnNum{}
	for _, index := range indexes {
		for _, edge := range index.Edges {
			columns := append(uses[edge.Table], edge.Columns...)
			slices.Sort(columns)
			uses[edge.Table] = slices.Compact(columns)
		}
	}
	return uses
}
