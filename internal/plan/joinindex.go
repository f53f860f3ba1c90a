package plan

import "waldex/internal/model"

// JoinIndex is what the store keeps beside a table's rows, for each key by a lookup: the
// rows that have it, or those in an order, or their aggregate. It is derived from a plan
// and is no part of it, so a better one changes no document.
type JoinIndex struct {
	By        Lookup     `json:"by"`
	Order     []SortKey  `json:"order,omitempty" format:"2"`
	Aggregate *Aggregate `json:"aggregate,omitempty" format:"2"`
	// Onward is set where the rows are a join table's, and Aggregate is of those that they lead to.
	Onward *Hop `json:"onward,omitempty" format:"2"`
}

// Hop is the two ends of a join.
type Hop struct {
	From Lookup `json:"from"`
	To   Lookup `json:"to"`
	// Where is a condition on the rows that it starts from.
	Where *RowExpression `json:"where,omitempty"`
}

// Plain reports whether it only finds rows. The others are shortcuts: reading
// all rows of the key gives the same.
func (x *JoinIndex) Plain() bool { return x.Order == nil && x.Aggregate == nil }

// Equal reports whether both hold the same.
func (x *JoinIndex) Equal(other *JoinIndex) bool {
	if !x.By.Equal(&other.By) || x.Plain() != other.Plain() {
		return false
	}
	return x.Plain() || model.SameJSON(x, other)
}

// Far is the index of the rows that Onward leads to.
func (x *JoinIndex) Far() *JoinIndex { return &JoinIndex{By: x.Onward.To, Aggregate: x.Aggregate} }

// Shortcut gives the index that spares an embed the reading of all its rows, or nil.
func (x *Index) Shortcut(node *Node) *JoinIndex {
	edge := &x.Edges[node.Edge]
	switch {
	case edge.Unjoined() || node.RanksByJoin():
	case node.Aggregate != nil && node.Through != 0:
		onward := &Hop{From: edge.From, To: edge.To, Where: node.ThroughWhere}
		return &JoinIndex{By: x.Edges[node.Through].To, Aggregate: node.Aggregate, Onward: onward}
	case node.Aggregate != nil:
		return &JoinIndex{By: edge.To, Aggregate: node.Aggregate}
	case len(node.Order) > 0 && (node.Limit > 0 || !node.List) && node.Through == 0 && node.Recurse == 0:
		return &JoinIndex{By: edge.To, Order: node.Order}
	}
	return nil
}

// JoinIndexes lists all that serve the plan. Each comes after those that it is made from.
func (x *Index) JoinIndexes() (indexes []*JoinIndex) {
	for _, lookup := range x.Lookups() {
		indexes = append(indexes, &JoinIndex{By: *lookup})
	}
	var visit func(*Node)
	visit = func(parent *Node) {
		for _, node := range parent.Embeds {
			switch shortcut := x.Shortcut(node); {
			case shortcut == nil:
			case shortcut.Onward != nil:
				indexes = append(indexes, shortcut.Far(), shortcut)
			default:
				indexes = append(indexes, shortcut)
			}
			visit(node)
		}
	}
	if x.Root != nil {
		visit(x.Root)
	}
	return indexes
}

// InRootOrder reports whether the rows of an edge, whose table has this key, start their keys as their roots do.
func (x *Index) InRootOrder(number model.Edge, key *Lookup) bool {
	edge := &x.Edges[number]
	return number == model.RootEdge || edge.Parent == model.RootEdge && !edge.Recursive &&
		len(edge.To.Columns) > 0 && edge.To.PrefixOf(key) && edge.From.Columns[0].equal(x.Key.Columns[0])
}
