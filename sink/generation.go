package sink

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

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

// writeAlias is the one of format 1, and starts the name of each epoch's.
func (g Generation) writeAlias() string { return g.privateAlias("write") }

// privateAlias is named after the stamp, so whatever has this name came from this
// generation, and a late request finds no other index behind it.
func (g Generation) privateAlias(use string) string {
	sum := sha256.Sum256([]byte(g.Stamp.Cluster + "\x00" + g.Stamp.Nonce))
	return fmt.Sprintf("%s_%s_%x", g.Name(), use, sum[:4])
}

// indexFormat is the version of what waldex keeps in an index: the stamp, the
// aliases, _waldex and the tombstones. It is for a waldex that meets another
// cluster's index, and so has no data directory to go by.
const indexFormat = fencedFormat

// fencedFormat brought write aliases with epochs, and search aliases without a filter.
const fencedFormat = 2

func (g Generation) format() int {
	if g.Fence == nil {
		return 1
	}
	return indexFormat
}

// meta is _meta.waldex in an index's mappings.
type meta struct {
	Stamp
	Format     int    `json:"format"`
	Alias      string `json:"alias"`
	Generation int    `json:"generation"`
	// GCDeletes is the setting that the last eviction found.
	GCDeletes string `json:"gc_deletes,omitempty"`
	// TemplateAliases are withheld from the index while it is not the live one.
	TemplateAliases []templateAlias `json:"template_aliases,omitempty"`
}

// description is what OpenSearch holds about an index.
type description struct {
	Aliases  map[string]aliasOptions
	Mappings struct {
		Meta struct{ Waldex json.RawMessage } `json:"_meta"`
	}
	Settings struct {
		Index struct {
			UUID      string
			History   struct{ UUID string }
			GCDeletes string `json:"gc_deletes"`
		}
	}
}

type aliasOptions struct {
	Filter        object `json:"filter,omitempty"`
	IsWriteIndex  *bool  `json:"is_write_index,omitempty"`
	IsHidden      *bool  `json:"is_hidden,omitempty"`
	SearchRouting string `json:"search_routing,omitempty"`
	IndexRouting  string `json:"index_routing,omitempty"`
}

// meta is false for an index that no waldex made, and for none.
func (d *description) meta() (m meta, stamped bool) {
	stamped = d != nil && json.Unmarshal(d.Mappings.Meta.Waldex, &m) == nil && m.Cluster != ""
	return m, stamped
}

func (d *description) belongsTo(g Generation) bool {
	m, stamped := d.meta()
	return stamped && m.Cluster == g.Stamp.Cluster && m.Nonce == g.Stamp.Nonce
}

func (d *description) hasAlias(name string) bool {
	_, has := d.Aliases[name]
	return has
}

// identity changes with the UUID when an index is made or restored anew, and
// with the history when a snapshot is restored over the closed index.
func (d *description) identity() string {
	return d.Settings.Index.UUID + "/" + d.Settings.Index.History.UUID
}

// describe gives, by index name, the indexes that have one of the names as their
// own or as an alias, closed ones included.
func (c *Cluster) describe(ctx context.Context, names ...string) (map[string]*description, error) {
	const query = "?ignore_unavailable=true&filter_path=" +
		"*.aliases,*.mappings._meta.waldex,*.settings.index.uuid,*.settings.index.history.uuid,*.settings.index.gc_deletes"
	var indexes map[string]*description
	if err := c.ask(ctx, http.MethodGet, pathOf(strings.Join(names, ","))+query, nil, &indexes); err != nil {
		return nil, err
	}
	for _, index := range indexes {
		if index == nil || index.Settings.Index.UUID == "" {
			return nil, errGarbled
		}
	}
	return indexes, nil
}

func pathOf(name string) string { return "/" + url.PathEscape(name) }
