package plan

import (
	"encoding/json"
	"slices"
	"time"

	"waldex/internal/model"
)

// Index is a definition resolved against a catalog. The log holds it, so its
// JSON is part of the format. Two plans with equal JSON give equal documents from
// equal rows.
type Index struct {
	Name string `json:"name"`
	// Edges are by number. Edges[0] is the root table, and a parent comes before
	// its children.
	Edges []Edge `json:"edges"`
	// Root shapes the document. It is nil when Query does.
	Root *Node `json:"root,omitempty"`
	// Key is the root table's Table.Key.
	Key Lookup `json:"key"`
	// ByID finds the root rows that hold a document id.
	ByID Lookup `json:"by_id"`
	// UniqueID is set when two rows can never hold one id.
	UniqueID bool `json:"unique_id,omitempty"`
	// RootOrder ranks rows that share an id, where key order is not primary key order.
	RootOrder []SortKey `json:"root_order,omitempty"`
	Routing   *Routing  `json:"routing,omitempty"`
	Query     *Query    `json:"query,omitempty"`
	// Vectors are sorted by name.
	Vectors []Embedding `json:"vectors,omitempty" format:"2"`
	// Timed is set if an expression compares a time with now().
	Timed bool `json:"timed,omitempty" format:"2"`
	// Refresh is how often Query is asked for every document, or zero for never.
	Refresh time.Duration `json:"refresh,omitempty" format:"2"`

	HardDeletes bool          `json:"hard_deletes,omitempty"`
	PurgeAfter  time.Duration `json:"purge_after,omitempty"`
	// Types is that of a document. A target derives its mapping from it.
	Types *FieldType `json:"types,omitempty" format:"2"`
	// Settings and Mappings are the definition's own, for the target to read. A plan
	// from format 1 has no Types, and the index's whole mapping in Mappings.
	Settings json.RawMessage `json:"settings,omitempty"`
	Mappings json.RawMessage `json:"mappings,omitempty"`
	// BothEngines is the definition's. It only decides which new plans a target accepts, and is not kept.
	BothEngines bool `json:"-"`

	// Aliases are those besides Name, sorted.
	Aliases  []string  `json:"aliases,omitempty"`
	Tenant   *Tenant   `json:"tenant,omitempty"`
	Validate []Search  `json:"validate,omitempty"`
	Verify   *Schedule `json:"verify,omitempty"`

	// Inherited is set on a plan from before an upgrade, until it has been made again.
	Inherited bool `json:"inherited,omitempty" format:"2"`
	// Objections are what a new definition would be refused for.
	Objections []string `json:"objections,omitempty" format:"2"`
}

// Query is SQL that returns the documents for some root keys.
type Query struct {
	SQL string `json:"sql"`
	// Key is the first column of the root table's primary key.
	Key TextColumn `json:"key"`
	// Columns are the result's, numbered from 1. Each is a field.
	Columns []Column `json:"columns"`
	// KeyColumn is the one among them that returns the key.
	KeyColumn model.ColumnNum `json:"key_column"`
	// MoreKeys are the other columns of a composite key.
	MoreKeys []QueryKey `json:"more_keys,omitempty" format:"2"`
	// Digest is Reads.Digest, so that a new body of a view or a function makes a new plan.
	Digest string `json:"digest,omitempty" format:"2"`
	// Ranges names the columns that are written as AppendRanges gives them.
	Ranges []string `json:"ranges,omitempty" format:"2"`
}

// Edge is one use of a table. An embed with through has two: the join table,
// and the embedded table as its child. So has one with recurse: the first row,
// and its ancestors or descendants as a Recursive child.
type Edge struct {
	Table model.TableID `json:"table"`
	// Columns are those whose change matters here, ascending: the identity, both
	// ends of joins, and whatever fields, expressions, order, id or routing read.
	Columns []model.ColumnNum `json:"columns"`
	// AnyChange is set where an update matters even if it changes none of Columns.
	AnyChange bool `json:"any_change,omitempty"`
	// An update of an Urgent column takes the urgent lane. With UrgentRows, every change does.
	Urgent     []model.ColumnNum `json:"urgent,omitempty"`
	UrgentRows bool              `json:"urgent_rows,omitempty"`

	// The root has none of the rest. A row of Parent's table joins the rows here
	// whose key by To equals one of its keys by From.
	Parent model.Edge `json:"parent"`
	From   Lookup     `json:"from,omitzero"`
	To     Lookup     `json:"to,omitzero"`
	// Recursive is set when the join is also applied to the rows it finds. One of
	// its ends is then unique.
	Recursive bool `json:"recursive,omitempty"`
}

// Node turns the rows of one edge into JSON.
type Node struct {
	// Name is the field in the enclosing object. The root has none.
	Name string     `json:"name,omitempty"`
	Edge model.Edge `json:"edge"`
	// Through is the edge of the join table, and Recurse the Recursive one.
	Through model.Edge `json:"through,omitempty"`
	Recurse model.Edge `json:"recurse,omitempty"`
	// ThroughWhere is a condition on the rows of the join table.
	ThroughWhere *RowExpression `json:"through_where,omitempty" format:"2"`

	// An object has its Fields, then its Embeds, then its Computed, less Exclude.
	Fields   []Field    `json:"fields,omitempty"`
	Embeds   []*Node    `json:"embeds,omitempty"`
	Computed []Computed `json:"computed,omitempty"`
	Exclude  []string   `json:"exclude,omitempty"`
	Where    string     `json:"where,omitempty"`
	// Spread names the fields whose keys stand in their place; a later one's win.
	// Ranges names those that are written as AppendRanges gives them.
	Spread []string `json:"spread,omitempty" format:"2"`
	Ranges []string `json:"ranges,omitempty" format:"2"`
	// Inputs are the columns that Where and Computed name, by their SQL names.
	Inputs []Field `json:"inputs,omitempty"`
	Typing *Typing `json:"typing,omitempty" format:"2"`

	// List is unset for one object, the first row that matches, or null.
	List bool `json:"list,omitempty"`
	// Order is the whole order, primary key included. It is empty when rows are
	// wanted as they are found: by key for a plain join, upwards for Recurse.
	Order []SortKey `json:"order,omitempty"`
	Limit int       `json:"limit,omitempty"`
	// Pluck names the field, embed or computed field that stands for each object.
	Pluck   string `json:"pluck,omitempty"`
	Flatten bool   `json:"flatten,omitempty"`
	// Aggregate makes the embed one value. It then has only a name and edges besides.
	Aggregate *Aggregate `json:"aggregate,omitempty" format:"2"`
}

// Field is a column under a name.
type Field struct {
	Name   string          `json:"name"`
	Column model.ColumnNum `json:"column"`
	// Class, and Element for an array, tell an expression how to read the value.
	Class   Class `json:"class"`
	Element Class `json:"element,omitempty"`
}

// Computed is a field that an expression gives.
type Computed struct {
	Name       string `json:"name"`
	Expression string `json:"expression"`
}

// SortKey is one term of an order.
type SortKey struct {
	In     SortSource      `json:"in,omitempty" format:"2"`
	Column model.ColumnNum `json:"column"`
	Kind   model.KeyKind   `json:"kind"`
	// Folding is for a FoldedKey.
	Folding model.Folding `json:"folding,omitzero" format:"2"`
	// Labels are an enum's, in order.
	Labels     []string `json:"labels,omitempty"`
	Descending bool     `json:"descending,omitempty"`
	NullsFirst bool     `json:"nulls_first,omitempty"`
}

// MaxRecursion is the most rows on one path of recurse. A longer one is a reject.
const MaxRecursion = 1000

// Lookups lists every way in which the assembler finds rows for this index.
func (x *Index) Lookups() []*Lookup {
	lookups := []*Lookup{&x.Key, &x.ByID}
	for i := 1; i < len(x.Edges); i++ {
		lookups = append(lookups, &x.Edges[i].From, &x.Edges[i].To)
	}
	if x.Tenant != nil && x.Tenant.Name == "" {
		lookups = append(lookups, &x.Tenant.By)
	}
	return lookups
}

// Sources lists the names of the index's databases, sorted.
func (x *Index) Sources() []string {
	var sources []string
	for _, edge := range x.Edges {
		sources = append(sources, edge.Table.Source)
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

// Depth is the number of joins on the longest way down from the root.
func (x *Index) Depth() int {
	depths := make([]int, len(x.Edges))
	for i := 1; i < len(x.Edges); i++ {
		depths[i] = depths[x.Edges[i].Parent] + 1
	}
	return slices.Max(depths)
}

// Address gives a root row's document id and routing. A NULL routes by id.
func (x *Index) Address(root model.Row) (id model.DocumentID, routing string) {
	routing = x.TenantName()
	if x.Routing != nil {
		routing, _ = x.Routing.Text(root)
	}
	return x.ByID.ID.Of(root), routing
}
