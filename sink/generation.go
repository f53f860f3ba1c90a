package sink

import (
	"crypto/sha256"
	"fmt"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Generation is one index behind an alias.
type Generation struct {
	Alias  string
	Number int
	Stamp  Stamp
	// Identity is what Create gave, or empty before that.
	Identity string
	Plan     *plan.Index
	// Fence is nil while the cluster has the first format, whose indexes have one write alias.
	Fence *Fence
	// NoTombstones is set if the search aliases have none to hide.
	NoTombstones bool
}

// Stamp says who made an index. Cluster and Nonce decide whose it is.
type Stamp struct {
	Cluster string   `json:"cluster"`
	Sources []Source `json:"sources"`
	Nonce   string   `json:"nonce"`
}

// Source is a database that feeds an index.
type Source struct {
	SystemID string `json:"system_identifier"`
	Database string `json:"database"`
	Slot     string `json:"slot"`
}

// Name is the index's name, such as products_v1.
func (g Generation) Name() string { return model.GenerationName(g.Alias, g.Number) }

// PrivateName is made from the stamp, so whatever has this name came from this
// generation, and a late request finds no other index behind it.
func (g Generation) PrivateName(use string) string {
	sum := sha256.Sum256([]byte(g.Stamp.Cluster + "\x00" + g.Stamp.Nonce))
	return fmt.Sprintf("%s_%s_%x", g.Name(), use, sum[:4])
}

// Found is what has a generation's name.
type Found struct {
	Exists, Ours bool
	// Identity is set if Ours. It changes when the index is made again or restored
	// from a snapshot, and outlasts restarts, closing and changes of settings.
	Identity string
}
