package plan

import (
	"maps"
	"slices"

	"waldex/internal/model"
)

// ByDatabase reports whether the tenants are databases. t may be nil.
func (t *Tenancy) ByDatabase() bool { return t != nil && !t.Database.IsZero() }

// Covers reports whether a source is the database of one of the definition's tenants.
func (d *Definition) Covers(source string) bool {
	if !d.Tenant.ByDatabase() || model.FileSource(source) != d.SourceName() {
		return false
	}
	_, fits := d.Tenant.TenantOf(model.DatabaseOf(source))
	return fits
}

// RequestOf gives what Build needs of one tenant's database, for those of the definitions that cover it.
func RequestOf(source string, defs []*Definition) (request Request, covered bool) {
	request.Quietly = true
	for _, def := range defs {
		if def.Covers(source) {
			covered = true
			for _, name := range def.TableNames() {
				request.Names = appendNew(request.Names, name)
			}
		}
	}
	return request, covered
}

// WithDatabases gives the catalogs together with those of their tenants' databases, each by the source of its tables.
func WithDatabases(catalogs Catalogs) Catalogs {
	all := maps.Clone(catalogs)
	for source, catalog := range catalogs {
		for name, own := range catalog.Databases {
			all[model.DatabaseSource(source, name)] = own
		}
	}
	return all
}

// OnlyLists reports whether definitions use a source only to find their tenants' databases. It then needs no slot.
func OnlyLists(source string, defs []*Definition) bool {
	others := slices.DeleteFunc(slices.Clone(defs), func(def *Definition) bool { return def.Tenant.ByDatabase() })
	_, used := Requests(others)[source]
	return !used && Requests(defs)[source].InDatabases != nil
}
