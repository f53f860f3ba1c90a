package replication

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// TenantDatabase is a database that some definitions cover.
type TenantDatabase struct {
	*Source
	Catalog *plan.Catalog
	// Unread is why there is no Catalog.
	Unread error
}

// Tenants reads the catalog of each database that one of the definitions covers.
func (s *Source) Tenants(ctx context.Context, listing *Listing, definitions []*plan.Definition) ([]*TenantDatabase, error) {
	var names []string
	var requests []plan.Request
	for _, db := range listing.Databases {
		if request, covered := plan.RequestOf(model.DatabaseSource(s.name, db.Name), definitions); covered && !db.Closed {
			names, requests = append(names, db.Name), append(requests, request)
		}
	}
	if len(names) > model.MaxDatabases {
		return nil, TooManyDatabases(len(names), names[model.MaxDatabases])
	}
	var tenants []*TenantDatabase
	var reads errgroup.Group
	reads.SetLimit(maxQueries)
	for i, name := range names {
		tenant := &TenantDatabase{Source: s.Database(name)}
		tenants = append(tenants, tenant)
		reads.Go(func() error {
			tenant.Catalog, tenant.Unread = tenant.Source.Catalog(ctx, requests[i])
			return ctx.Err()
		})
	}
	return tenants, reads.Wait()
}

// TooManyDatabases is the problem of more tenants than model.MaxDatabases.
func TooManyDatabases(fitting int, firstLeftOut string) *model.Problem {
	return newProblem("too_many_databases", "Divide them among clusters, each with its own slot, index name and template or except.",
		"%d databases fit the templates, and a cluster follows %d on one server; %s and later ones are left out",
		fitting, model.MaxDatabases, plan.Show(firstLeftOut))
}

// ListingIsTenant is the problem of a tenant's database that is also the one in the URL.
func ListingIsTenant(source string) *model.Problem {
	return newProblem("listing_is_tenant", "Point url at a database that is no tenant's, such as postgres, or list this one under except.",
		"%s: it is not followed, since it is the database from which the others are listed", plan.SourceSubject(source))
}

// tenantCatalogs gives a plan.Catalog its Databases. Any one of them will do for a
// model, so it fails only if none can be read.
func (s *Source) tenantCatalogs(ctx context.Context, definitions []*plan.Definition) (map[string]*plan.Catalog, error) {
	if len(definitions) == 0 {
		return nil, nil
	}
	listing, err := s.Databases(ctx)
	if err != nil {
		return nil, err
	}
	tenants, err := s.Tenants(ctx, listing, definitions)
	if err != nil {
		return nil, err
	}
	catalogs := map[string]*plan.Catalog{}
	for _, tenant := range tenants {
		if err = cmp.Or(err, tenant.Unread); tenant.Unread == nil {
			catalogs[model.DatabaseOf(tenant.name)] = tenant.Catalog
		}
	}
	if len(catalogs) == 0 {
		return nil, err
	}
	return catalogs, nil
}

// WithoutSlot leaves out the findings that matter only to a database with a slot of its own.
func WithoutSlot(findings []Finding) []Finding {
	return slices.DeleteFunc(findings, func(f Finding) bool { return f.Code == "no_free_slot" || f.Code == "no_free_sender" })
}
