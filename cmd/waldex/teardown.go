package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"waldex/internal/admin"
	"waldex/internal/api"
	"waldex/internal/config"
	"waldex/internal/ingest"
	"waldex/internal/node"
	"waldex/internal/plan"
	"waldex/replication"
	"waldex/sink"
)

func (o *options) teardownCommand() *cobra.Command {
	var slotOnly, yes bool
	cmd := &cobra.Command{
		Use:   "teardown",
		Short: "Halt the cluster, and drop the slot and the publication",
		Long:  "Halts the cluster if it runs, and drops the slot and the publication that waldex\nmade. The indexes stay, without their tombstones. `waldex resync` starts again.",
		Example: `  waldex teardown
  waldex teardown --slot-only --yes   # before a major upgrade of Postgres`,
		Args: cobra.NoArgs,
		RunE: o.withNode(func(ctx context.Context, client *api.Client, _ []string) error {
			dropped := "the replication slot, any publication that waldex made and the tombstones"
			if slotOnly {
				dropped = "the replication slot"
			}
			if err := confirm(ctx, yes, "This stops all indexing and drops "+dropped+". Starting again means reading every table again."); err != nil {
				return err
			}
			_, err := api.Teardown.Do(ctx, client, api.TeardownRequest{SlotOnly: slotOnly})
			switch kind := api.KindOf(err); {
			case client.Remote() && (kind == api.Unreachable || kind == api.NoLeader):
				err = fmt.Errorf("%w\n    To drop the slot without a leader, stop the members and run the command with their config and no --server", err)
			case kind == api.Unreachable:
				return o.teardownOffline(ctx, slotOnly)
			case kind == api.NoLeader:
				err = fmt.Errorf("%w\n    To drop the slot without a leader, stop this node and run the command again", err)
			}
			if err == nil {
				fmt.Print(wrapped("", "Dropped "+dropped+". The cluster is halted until `waldex resync`."))
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&slotOnly, "slot-only", false, "keep the publication and the tombstones")
	yesFlag(cmd, &yes)
	return cmd
}

// teardownOffline does a teardown from the file alone.
func (o *options) teardownOffline(ctx context.Context, slotOnly bool) error {
	file, err := o.loadConfig()
	if err != nil {
		return fmt.Errorf("no node runs here, so teardown needs the config: %w", err)
	}
	sources, err := node.NewSources(file)
	if err != nil {
		return err
	}
	defer sources.Close()
	outcome := []string{"No node runs here, so none was halted: a cluster that starts again makes a new slot."}
	definitions, _ := file.Definitions() // A mistake in them must not keep a slot.
	var failures error
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		db := sources[name]
		tenants, err := dismantleTenants(ctx, db, definitions, slotOnly)
		if failures = errors.Join(failures, err); tenants != "" {
			outcome = append(outcome, tenants)
		}
		if tenants != "" && plan.OnlyLists(name, definitions) {
			continue
		}
		format := "Dropped the replication slot %s at %s."
		// A server that is down is for Dismantle to report, once it has seen to the others.
		if there, err := db.HasSlot(ctx, db.Slot()); err == nil && !there {
			format = "There was no slot %s at %s. If the cluster had another address or slot name, its slot still holds WAL."
		}
		outcome = append(outcome, fmt.Sprintf(format, db.Slot(), printable(db.Address())))
	}
	for _, db := range sources {
		failures = errors.Join(failures, ingest.Dismantle(ctx, ingest.Postgres{Source: db}, slotOnly))
	}
	if failures != nil {
		return failures
	}
	for _, line := range outcome {
		fmt.Print(wrapped("", line))
	}
	if slotOnly {
		return nil
	}
	if !file.HasIndexes() {
		fmt.Print(wrapped("", "The file has no indexes, so any tombstones stay. To remove them, run the command again with a file that has the indexes."))
		return nil
	}
	return removeTombstones(ctx, file, sources)
}

// removeTombstones knows no cluster's id, so it goes by the databases and slots that fed an index.
func removeTombstones(ctx context.Context, file *config.Config, sources map[string]*replication.Source) error {
	ownSources := map[sink.Source]bool{}
	for _, db := range sources {
		server, err := db.Inspect(ctx)
		if err != nil {
			return err
		}
		ownSources[sink.Source{SystemID: server.Origin.SystemID, Database: server.Origin.Database, Slot: db.Slot()}] = true
	}
	definitions, err := file.Definitions()
	if err != nil {
		return err
	}
	targets, err := node.NewTargets(file)
	if err != nil {
		return err
	}
	defer targets.Close()
	aliases := map[sink.Searchable][]string{}
	for _, definition := range definitions {
		for _, name := range definition.Targets() {
			if target := targets[name].Searchable(); target != nil {
				aliases[target] = append(aliases[target], definition.Name)
			}
		}
	}
	err = admin.RemoveTombstones(ctx, aliases, func(stamp sink.Stamp) bool {
		return len(stamp.Sources) > 0 && !slices.ContainsFunc(stamp.Sources, func(s sink.Source) bool { return !ownSources[s] })
	})
	if err == nil {
		fmt.Print(wrapped("", "Any publication made for a slot named above is gone, and so are the tombstones of the indexes that it fed."))
	}
	return err
}
