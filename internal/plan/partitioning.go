package plan

import "waldex/internal/model"

// Partitioning is how a table's rows are divided. Postgres has every partition key
// within each unique index, so a row's identity says which partition it is in.
//
// Where waldex cannot compare values as Postgres does, as under a hash, a region is
// that of the level above. So a region may have more rows than it should, but never fewer.
type Partitioning struct {
	// Stamp is the table's, without what Leaves tell.
	Stamp string `json:"stamp"`
	// By finds rows by the first column of the table's partition key, if regions tell by it.
	By *Lookup `json:"by,omitempty"`
	// Leaves are the partitions that hold rows, at every level.
	Leaves []Leaf `json:"leaves,omitempty"`
	// Open is where another partition could be made: what has none, or only a default one.
	Open Region `json:"open,omitempty"`
}

// Leaf is a partition that has none of its own.
type Leaf struct {
	OID model.OID `json:"oid"`
	// Attached changes when it, or a level above it, leaves the table and returns.
	Attached string `json:"attached"`
	// File changes when it is truncated or rewritten.
	File   model.OID `json:"file"`
	Region Region    `json:"region"`
}

// Repartition is what has happened to a table's leaves.
type Repartition struct {
	// Region has the rows that may have changed, with nothing in the stream to say so.
	Region Region
	// Attached leaves are new in their place. Altered ones have gone from theirs, or have another file.
	Attached, Altered []model.OID
}

// Since compares with an earlier description. A default partition that only
// has other siblings has gained and lost no row.
func (p *Partitioning) Since(earlier *Partitioning) (change Repartition) {
	before, same := make(map[model.OID]Leaf, len(earlier.Leaves)), map[model.OID]bool{}
	for _, leaf := range earlier.Leaves {
		before[leaf.OID] = leaf
	}
	var was, is Region
	for _, leaf := range p.Leaves {
		old := before[leaf.OID]
		if old.Attached != leaf.Attached {
			change.Attached = append(change.Attached, leaf.OID)
		} else if old.File == leaf.File {
			same[leaf.OID] = true
			continue
		}
		is = append(is, leaf.Region...)
	}
	for _, leaf := range earlier.Leaves {
		if !same[leaf.OID] {
			change.Altered, was = append(change.Altered, leaf.OID), append(was, leaf.Region...)
		}
	}
	if len(same) == 0 && len(was)+len(is) > 0 {
		change.Region = AllRows()
	} else {
		change.Region = was.Or(is)
	}
	return change
}

// Around gives the region of the partition that a row is in, or would be in.
func (p *Partitioning) Around(row model.Row) Region {
	for _, leaf := range p.Leaves {
		if leaf.Region.Contains(row) {
			return leaf.Region
		}
	}
	return p.Open
}
