package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

// databases tests the server's room for the tenants' databases of a source, and each of those.
func (r *Report) databases(ctx context.Context, source *replication.Source, definitions []*plan.Definition, reachable, ownSlot bool) {
	room, each := titled("slots and connections for the tenants", source), titled("tenants' databases", source)
	if !reachable {
		r.skip(room)
		r.skip(each)
		return
	}
	listing, err := source.Databases(ctx)
	var tenants []*replication.TenantDatabase
	if err == nil {
		tenants, err = source.Tenants(ctx, listing, definitions)
	}
	if err != nil {
		r.skip(room)
		r.judge(each, err)
		return
	}
	var names []string
	var failures []error
	for _, tenant := range tenants {
		uses := usesOf(tenant, definitions)
		if tenant.Unread != nil || uses != nil {
			names = append(names, model.DatabaseOf(tenant.Name()))
		}
		if failures = append(failures, tenant.Unread); uses != nil {
			failures = append(failures, checkTenant(ctx, tenant.Source, uses))
		}
	}
	findings, err := source.CheckRoom(ctx, names, ownSlot)
	r.judge(room, append(r.sort(findings), err)...)
	r.judge(each, append(failures, r.listingDatabase(ctx, source, listing, definitions))...)
	r.idleSlots(listing)
}

// listingDatabase warns if the database in the URL would be a tenant but for that.
func (r *Report) listingDatabase(ctx context.Context, source *replication.Source, listing *replication.Listing, definitions []*plan.Definition) error {
	name := model.DatabaseSource(source.Name(), listing.Origin.Database)
	request, covered := plan.RequestOf(name, definitions)
	if !covered {
		return nil
	}
	catalog, err := source.Catalog(ctx, request)
	if err == nil && slices.ContainsFunc(definitions, func(d *plan.Definition) bool { return d.Covers(name) && catalog.Named[d.Table.TableName] != nil }) {
		r.warn(*replication.ListingIsTenant(name))
	}
	return err
}

// sort records the warnings, and gives the failures.
func (r *Report) sort(findings []replication.Finding) (failures []error) {
	for _, finding := range findings {
		if finding.Warning {
			r.warn(finding.Problem)
		} else {
			failures = append(failures, &finding.Problem)
		}
	}
	return failures
}

// usesOf lists what the definitions that hold for a database read there.
func usesOf(tenant *replication.TenantDatabase, definitions []*plan.Definition) []replication.Use {
	if tenant.Catalog == nil {
		return nil
	}
	alone := &plan.Catalog{Databases: map[string]*plan.Catalog{model.DatabaseOf(tenant.Name()): tenant.Catalog}}
	var indexes []*plan.Index
	for _, definition := range definitions {
		if index, err := plan.Build(definition, plan.Catalogs{model.FileSource(tenant.Name()): alone}); err == nil {
			indexes = append(indexes, index)
		}
	}
	return replication.UsesOf(tenant.Name(), tenant.Catalog, indexes...)
}

// checkTenant tests what can differ between the databases of one server.
func checkTenant(ctx context.Context, db *replication.Source, uses []replication.Use) error {
	findings, errCheck := db.Check(ctx)
	lacks, errPublication := db.Unpublished(ctx, uses)
	failures := []error{errCheck, errPublication}
	for _, finding := range findings {
		if finding.Code == "missing_privilege" || finding.Code == "slot_foreign" {
			failures = append(failures, &finding.Problem)
		}
	}
	for _, use := range uses {
		if lack := lacks[use.Table.ID.OID]; lack != nil && !lack.Repairable {
			problem := lack.Problem
			problem.Message = plan.SourceSubject(db.Name()) + ": " + problem.Message
			problem.Fix += " -- in that database, and in the template that new ones are cloned from"
			failures = append(failures, &problem)
		}
	}
	return errors.Join(failures...)
}

func (r *Report) idleSlots(listing *replication.Listing) {
	var idle []string
	for _, slot := range listing.Slots {
		if !slot.Active {
			idle = append(idle, slot.Name)
		}
	}
	if idle != nil {
		r.warn(model.Problem{
			Code: "slot_idle", Message: fmt.Sprintf("slots of tenants' databases have no reader, so Postgres keeps WAL for them: %s", strings.Join(idle, ", ")),
			Fix: "Start the cluster that made them. A new cluster takes them over with `waldex resync --adopt`. If nothing needs them, run `waldex teardown`.",
		})
	}
}
