package search

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"waldex/sink"
)

// writeAlias is the one of format 1, and starts the name of each epoch's.
func writeAlias(g sink.Generation) string { return g.PrivateName("write") }

// indexFormat is the version of what waldex keeps in an index: the stamp, the
// aliases, _waldex and the tombstones. It is for a waldex that meets another
// cluster's index, and so has no data directory to go by.
const indexFormat = fencedFormat

// fencedFormat brought write aliases with epochs, and search aliases without a filter.
const fencedFormat = 2

func formatOf(g sink.Generation) int {
	if g.Fence == nil {
		return 1
	}
	return indexFormat
}

// meta is _meta.waldex in an index's mappings.
type meta struct {
	sink.Stamp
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
			Closed    string `json:"verified_before_close"`
		}
	}
	// stamp is what describe read in Mappings. Its Cluster is empty for an index that no waldex made.
	stamp meta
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
	if d == nil {
		return m, false
	}
	return d.stamp, d.stamp.Cluster != ""
}

func (d *description) readStamp() {
	if json.Unmarshal(d.Mappings.Meta.Waldex, &d.stamp) != nil {
		d.stamp = meta{}
	}
}

func (d *description) closed() bool { return d.Settings.Index.Closed == "true" }

func (d *description) belongsTo(g sink.Generation) bool {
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
	return c.describeWith(ctx, strings.Join(names, ","), "")
}

func (c *Cluster) describeWith(ctx context.Context, list, options string) (map[string]*description, error) {
	const query = "?ignore_unavailable=true&filter_path=" +
		"*.aliases,*.mappings._meta.waldex,*.settings.index.uuid,*.settings.index.history.uuid,*.settings.index.gc_deletes," +
		"*.settings.index.verified_before_close"
	var indexes map[string]*description
	if err := c.ask(ctx, http.MethodGet, pathOf(list)+query+options, nil, &indexes); err != nil {
		return nil, err
	}
	for _, index := range indexes {
		if index == nil || index.Settings.Index.UUID == "" {
			return nil, errGarbled
		}
		index.readStamp()
	}
	return indexes, nil
}

func pathOf(name string) string { return "/" + url.PathEscape(name) }
