package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"waldex/internal/model"
)

// TenantPlaceholder stands for the tenant in an alias's template.
const TenantPlaceholder = "{tenant}"

// Tenancy is an index's tenant key as written.
type Tenancy struct {
	// One of Column, Schema and Database is set. The last two are templates.
	Column   Word `json:"column"`
	Schema   Word `json:"schema,omitzero" format:"2"`
	Database Word `json:"database,omitzero" format:"2"`
	Alias    Word `json:"alias"`
	// Field and Except, which is sorted, go with a template.
	Field  Word     `json:"field,omitzero" format:"2"`
	Except []string `json:"except,omitempty" format:"2"`
}

// Tenant gives each tenant an alias. The tenant is also the routing.
type Tenant struct {
	// By finds the root rows of a tenant, by Key.AppendText of its text.
	By    Lookup `json:"by"`
	Alias string `json:"alias"`
	// Name is set in place of By where all root rows are one tenant's.
	Name string `json:"name,omitempty" format:"2"`
}

// Search is a query that a new generation must answer.
type Search struct {
	Query   json.RawMessage `json:"query"`
	MinHits int64           `json:"min_hits"`
}

// longestAlias is OpenSearch's limit, in bytes.
const longestAlias = 255

// AliasOf names a tenant's alias. What OpenSearch or a URL would read as syntax
// is written as ~ and two hex digits, so no two tenants share a name.
func (t *Tenant) AliasOf(tenant string) string {
	var escaped strings.Builder
	for _, b := range []byte(tenant) {
		if b >= 0x80 || b == '-' || b == '_' || b == '.' || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z' {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "~%02x", b)
		}
	}
	name := strings.Replace(t.Alias, TenantPlaceholder, escaped.String(), 1)
	if len(name) > longestAlias {
		sum := sha256.Sum256([]byte(tenant))
		name = strings.Replace(t.Alias, TenantPlaceholder, fmt.Sprintf("~~%x", sum[:16]), 1)
	}
	return name
}

// Pattern matches the alias of every tenant.
func (t *Tenant) Pattern() string { return strings.Replace(t.Alias, TenantPlaceholder, "*", 1) }

// serving plans what decides no document: aliases, validation and lanes.
func (s *site) serving() error {
	for _, alias := range s.def.Aliases {
		s.index.Aliases = appendNew(s.index.Aliases, alias.Text)
	}
	slices.Sort(s.index.Aliases)
	s.index.Validate, s.index.Verify = s.def.Validate, s.def.Verify
	if tenancy := s.def.Tenant; tenancy.Discovers() {
		s.index.Tenant = &Tenant{Name: s.tenant, Alias: tenancy.Alias.Text}
	} else if tenancy != nil {
		column, err := s.textColumn(tenancy.Column, "tenant")
		if err != nil {
			return err
		}
		if s.index.Routing != nil && (s.index.Routing.TextColumn != column || s.index.Routing.Literals != nil) {
			return s.errorf(s.def.Routing.At, "tenant routes by its own column, %s; remove routing", Show(tenancy.Column.Text))
		}
		by := Lookup{Table: s.table.ID, ID: &IDFormat{Columns: []TextColumn{column}, RowKey: s.index.ByID.ID.RowKey}}
		s.index.Routing, s.index.Tenant = &Routing{TextColumn: column}, &Tenant{By: by, Alias: tenancy.Alias.Text}
	}
	for _, name := range s.def.Urgent {
		if err := s.urgent(name); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) urgent(name Word) error {
	edges := s.index.Edges
	root := &edges[model.RootEdge]
	if first, isEmbed := s.firstEdges[name.Text]; isEmbed {
		for _, column := range edges[first].From.Reads() {
			root.Urgent = appendNew(root.Urgent, column)
		}
		edges[first].UrgentRows = true
		for i := int(first) + 1; i < len(edges) && edges[i].Parent != model.RootEdge; i++ {
			edges[i].UrgentRows = true
		}
		return nil
	}
	column := s.table.find(name.Text)
	if i := slices.IndexFunc(s.def.Columns, func(c ColumnRef) bool { return c.Field == name.Text }); i >= 0 {
		column = s.table.find(s.def.Columns[i].Column.Text)
	}
	switch {
	case column == nil:
		valid := columnNames(s.table.Columns)
		for _, embed := range s.def.Embeds {
			valid = append(valid, embed.Name)
		}
		return s.errorf(name.At, "urgent: there is no column or embed %s%s", Show(name.Text), Suggest(name.Text, valid))
	case s.index.Query == nil && !slices.Contains(root.Columns, column.Num):
		return s.errorf(name.At, "urgent: the document does not use the column %s; list it under columns, or remove it here", Show(name.Text))
	}
	root.Urgent = appendNew(root.Urgent, column.Num)
	return s.use(name.At, column)
}
