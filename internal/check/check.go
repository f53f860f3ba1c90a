package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"waldex/internal/certs"
	"waldex/internal/config"
	"waldex/internal/model"
	"waldex/internal/node"
	"waldex/internal/plan"
	"waldex/internal/verify"
	"waldex/replication"
	"waldex/sink"
)

// Run tests all that the file describes.
func Run(ctx context.Context, file *config.Config) *Report {
	r := &Report{OK: true, Failures: []model.Problem{}, Warnings: []model.Problem{}}
	definitions, errDefinitions := file.MemberDefinitions()
	sources, errSources := node.NewSources(file)
	targets, errTargets := node.NewTargets(file)
	embedders, errEmbedders := node.NewEmbedders(file)
	r.judge("config", errSources, errTargets, errEmbedders, r.notify(file), errDefinitions, r.member(file))
	if !file.HasIndexes() {
		r.skip(noIndexes)
	}
	defer sources.Close()
	defer targets.Close()
	defer embedders.Close()

	requests, catalogs := plan.Requests(definitions), plan.Catalogs{}
	names := slices.Sorted(maps.Keys(sources))
	if sources == nil {
		r.skip("Postgres")
	}
	for _, name := range names {
		if catalog := r.server(ctx, sources[name], requests[name], plan.OnlyLists(name, definitions)); catalog != nil {
			catalogs[name] = catalog
		}
	}

	if errTargets != nil {
		r.skip(file.Engine([]string{string(model.OpenSearch), string(model.Elasticsearch)}).Title())
	}
	reachable := node.Targets{}
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		if r.target(ctx, name, targets[name], definitions) {
			reachable[name] = targets[name]
		}
	}

	r.embedders(ctx, embedders, definitions)

	var indexes []*plan.Index
	for _, definition := range definitions {
		indexes = append(indexes, r.index(ctx, definition, catalogs, sources, targets, reachable)...)
	}
	for _, name := range names {
		followed := !plan.OnlyLists(name, definitions)
		if followed {
			r.publication(ctx, sources[name], catalogs[name], indexes)
			r.slot(ctx, sources[name], catalogs[name] != nil)
		}
		if tenanted := requests[name].InDatabases; tenanted != nil {
			r.databases(ctx, sources[name], tenanted, catalogs[name] != nil, followed)
		}
	}
	return r
}

// member tests this machine's place in the cluster.
func (r *Report) member(file *config.Config) error {
	self, errNode := file.Node(config.Node{Name: os.Getenv("WALDEX_NODE")})
	cluster, errCluster := file.Cluster()
	if err := errors.Join(errNode, errCluster); err != nil || cluster.TLS == "" {
		return err
	}
	if _, listed := cluster.Members[self.Name]; !listed {
		r.warn(model.Problem{
			Code:    "not_listed",
			Message: fmt.Sprintf("this machine is named %q, which is not in cluster.members, so no certificate was tested", self.Name),
			Fix:     "If a node is to run here, give it a listed name with node.name, --node or $WALDEX_NODE.",
		})
	} else if _, err := certs.Load(cluster.TLS, self.Name); err != nil {
		return &model.Problem{
			Code:    "certificate_unreadable",
			Message: "cluster.tls: " + err.Error(),
			Fix:     "Make the files with `waldex certs DIR`, and copy ca.crt and this member's .crt and .key here.",
		}
	}
	return nil
}

func (r *Report) notify(file *config.Config) error {
	if hook, _ := file.Notify(); hook != nil && hook.Secret == "" {
		r.warn(model.Problem{
			Code: "notify_unsigned", Message: "notify has no secret, so its requests are not signed",
			Fix: "Set notify.secret, and have the receiver check the signature.",
		})
	}
	notifier, err := node.NewNotifier(file)
	if notifier == nil {
		return err
	}
	return notifier.CheckSecret()
}

// target has a target test itself, and reports whether it passed.
func (r *Report) target(ctx context.Context, name string, target sink.Target, definitions []*plan.Definition) (passed bool) {
	var indexes []string
	for _, definition := range definitions {
		if slices.Contains(definition.Targets(), name) {
			indexes = append(indexes, definition.Name)
		}
	}
	passed = true
	for _, finding := range target.Diagnose(ctx, indexes) {
		r.judge(onTarget(finding.Subject, name, nil), finding.Err)
		r.Warnings = append(r.Warnings, finding.Warnings...)
		passed = passed && finding.Err == nil
	}
	return passed
}

func onTarget(subject, target string, among []string) string {
	if model.OnTarget(target, among) == "" {
		return subject
	}
	return fmt.Sprintf("%s (target %s)", subject, target)
}

// titled names a subject after its source, unless that is the unnamed one.
func titled(subject string, source *replication.Source) string {
	if source.Name() == model.DefaultSource {
		return subject
	}
	return fmt.Sprintf("%s (source %s)", subject, source.Name())
}

// server tests the settings and the role, and gives the catalog if it can be read.
func (r *Report) server(ctx context.Context, source *replication.Source, request plan.Request, onlyLists bool) (catalog *plan.Catalog) {
	findings, err := source.Check(ctx)
	if onlyLists {
		findings = replication.WithoutSlot(findings)
	}
	if err == nil {
		if catalog, err = source.Catalog(ctx, request); err == nil {
			findings = append(findings, source.CheckReplica(ctx)...)
		}
	}
	r.judge(titled("Postgres", source), append(r.sort(findings), err)...)
	if err != nil {
		return nil
	}
	return catalog
}

// index resolves a definition, and tries its mapping and some documents on the targets that answer.
// It gives the plans whose tables the source must publish.
func (r *Report) index(ctx context.Context, definition *plan.Definition, catalogs plan.Catalogs, sources node.Sources, targets, reachable node.Targets) []*plan.Index {
	subject := "index " + definition.Name
	requests := plan.Requests([]*plan.Definition{definition})
	for name := range requests {
		if catalogs[name] == nil {
			r.skip(subject)
			return nil
		}
	}
	built, err := plan.BuildAll(definition, catalogs)
	if err != nil {
		r.judge(subject, err, unreadable(requests, catalogs))
		return nil
	}
	r.judge(subject)
	index := built.Model
	r.Warnings = append(r.Warnings, plan.Advise(definition, index)...)
	forecast := sync.OnceValue(func() verify.Forecast { return r.sample(ctx, index, catalogs, sources) })
	for _, name := range definition.Targets() {
		if targets[name] != nil && targets[name].Searchable() == nil {
			continue
		}
		mapping := onTarget("mapping of "+definition.Name, name, definition.Targets())
		if reachable[name] == nil {
			r.skip(mapping)
			continue
		}
		err := sink.Explain(targets[name].Accepts(ctx, index))
		if err == nil {
			err = r.try(ctx, targets[name].Searchable(), index, forecast())
		}
		r.judge(mapping, err)
	}
	return append(r.tenants(ctx, definition, built, catalogs, sources[definition.SourceName()]), index)
}

// unreadable gives the GRANT of each table that may not be read. A plan stops at the first, and they may be another team's to run.
func unreadable(requests map[string]plan.Request, catalogs plan.Catalogs) (lacks error) {
	for _, source := range slices.Sorted(maps.Keys(requests)) {
		for _, name := range requests[source].Names {
			if table := catalogs[source].Named[name]; table != nil && table.Unfit != nil && table.Unfit.Code == "missing_privilege" {
				lacks = errors.Join(lacks, table.Unfit)
			}
		}
	}
	return lacks
}

// publication fails on what only the tables' owner can publish. The rest, a node does itself.
func (r *Report) publication(ctx context.Context, source *replication.Source, catalog *plan.Catalog, indexes []*plan.Index) {
	uses, subject := replication.UsesOf(source.Name(), catalog, indexes...), titled("publication", source)
	if len(uses) == 0 {
		r.skip(subject)
		return
	}
	slices.SortFunc(uses, func(a, b replication.Use) int { return strings.Compare(a.Table.String(), b.Table.String()) })
	lacks, err := source.Unpublished(ctx, uses)
	failures := []error{err}
	var owners []*replication.Lack
	for _, use := range uses {
		if lack := lacks[use.Table.ID.OID]; lack != nil && !lack.Repairable {
			failures, owners = append(failures, &lack.Problem), append(owners, lack)
		}
	}
	// With a schema for each tenant there may be thousands, and the owner wants one script.
	if owners != nil && slices.ContainsFunc(indexes, func(index *plan.Index) bool { return index.TenantName() != "" }) {
		failures = []error{replication.JoinLacks(owners)}
	}
	r.judge(subject, failures...)
}

func (r *Report) slot(ctx context.Context, source *replication.Source, reachable bool) {
	subject := titled("slot "+source.Slot(), source)
	if !reachable {
		r.skip(subject)
		return
	}
	server, err := source.Inspect(ctx)
	if err != nil {
		// Source.Check has tried the same, and has said why if it matters.
		r.skip(subject)
		return
	}
	problem := func(code, state, fix string) *model.Problem {
		return &model.Problem{Code: code, Message: subject + " " + state, Fix: fix}
	}
	// A slot's name has only letters, digits and underscores.
	drop := fmt.Sprintf("SELECT pg_drop_replication_slot('%s');", source.Slot())
	switch slot := server.Slot; {
	case slot == nil:
	case slot.Lost:
		r.warn(*problem("slot_lost", "was invalidated by Postgres", "Its cluster replaces it and loads the tables again. If that cluster is gone: "+drop))
	case slot.PID == 0:
		r.warn(*problem("slot_idle", "has no reader, so Postgres keeps WAL for it",
			"Start the cluster that made it. A new cluster takes it over with `waldex resync --adopt`. If nothing needs it: "+drop))
	case !strings.HasPrefix(slot.Holder, "waldex:"):
		err = problem("slot_in_use", fmt.Sprintf("is in use by %q (pid %d)", slot.Holder, slot.PID),
			"Stop that client, or give this cluster a slot of its own with slot: in the config.")
	}
	r.judge(subject, err)
}
