package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"waldex/internal/admin"
	"waldex/internal/api"
	"waldex/internal/model"
	"waldex/raftstate"
)

func (o *options) planCommand() *cobra.Command {
	var noSwap bool
	cmd := o.reporting(&cobra.Command{
		Use:     "plan",
		Short:   "Show what it takes to bring the indexes to the file's definitions",
		Long:    "Compares the file with the definitions that the cluster runs, and shows each\nchange with its cheapest safe way, the documents before and after, and a diff.\nChanges no index. Exits 1 if there are changes.",
		Example: "  waldex plan -c next.yaml",
		Args:    cobra.NoArgs,
		RunE: o.withNode(func(ctx context.Context, client *api.Client, _ []string) error {
			_, planned, err := o.plan(ctx, client, noSwap)
			if err == nil {
				err = o.report(planned, func() {
					printPlan(os.Stdout, planned.Indexes)
					printProblems(os.Stdout, "warning", planned.Warnings)
				})
			}
			if err == nil && len(planned.Indexes) > 0 {
				return errReported
			}
			return err
		}),
	})
	cmd.Flags().BoolVar(&noSwap, "no-swap", false, "show what apply --no-swap would do")
	return cmd
}

func (o *options) plan(ctx context.Context, client *api.Client, noSwap bool) (definitions api.Definitions, planned api.PlanReply, err error) {
	file, err := o.loadConfig()
	if err == nil {
		definitions, err = file.DefinitionsToApply()
	}
	call := api.Plan
	if noSwap {
		call = api.PlanNoSwap
	}
	if err == nil {
		planned, err = call.Do(ctx, client, definitions)
	}
	return definitions, planned, err
}

var actionMeanings = map[raftstate.Action]string{
	raftstate.Add:      "build it",
	raftstate.InPlace:  "change it in place",
	raftstate.Backfill: "backfill it",
	raftstate.Rebuild:  "rebuild it beside the live one, then move the alias",
	raftstate.Swap:     "move the alias to the generation that has this definition",
	raftstate.Prune:    "the file lacks it; `waldex apply --prune` deletes it",
	raftstate.Abandon:  "stop feeding it, and leave it as it is",
}

func printPlan(w io.Writer, indexes []admin.IndexChange) {
	if len(indexes) == 0 {
		fmt.Fprintln(w, "No changes: the cluster runs the file's definitions.")
	}
	targets := targetsOf(indexes, func(index admin.IndexChange) string { return index.Target })
	for i, index := range indexes {
		name, meaning := index.Name+model.OnTarget(index.Target, targets), actionMeanings[index.Action]
		if index.Documents > 0 {
			meaning += " (about " + plural(index.Documents, "document") + ")"
		}
		fmt.Fprint(w, wrapped("", name+": "+meaning))
		for _, change := range index.Changes {
			fmt.Fprintf(w, "  %-8s  %s\n", strings.ReplaceAll(string(change.Way), "_", " "), printable(change.What))
		}
		if len(index.Loads) > 0 {
			fmt.Fprint(w, wrapped("  ", "first read from Postgres: "+strings.Join(index.Loads, ", ")))
		}
		fmt.Fprint(w, wrapped("  ", countsOf(index)))
		if index.Embeds != nil {
			fmt.Fprint(w, wrapped("  ", "to embed: "+textsOf(index.Embeds)))
		}
		if len(index.Diff) > 0 {
			fmt.Fprint(w, "\n", indented("  ", strings.Join(index.Diff, "\n")))
			if i < len(indexes)-1 {
				fmt.Fprintln(w)
			}
		}
	}
}

func textsOf(sent *admin.Texts) string {
	counts := plural(sent.Texts, "text") + ", " + plural(sent.Characters, "character")
	switch {
	case sent.Uncounted != "":
		return "unknown: " + sent.Uncounted
	case sent.Estimated:
		return "about " + counts
	}
	return counts
}

func countsOf(index admin.IndexChange) string {
	counts := "documents: " + formatCount(index.Before) + " before, "
	if index.After == nil {
		return counts + "unknown after: " + index.Uncounted
	}
	counts += formatCount(*index.After) + " after"
	if index.LosesMost() {
		counts += "; a loss of over half needs --force"
	}
	return counts
}

func (o *options) applyCommand() *cobra.Command {
	var yes, noWait bool
	options := admin.ApplyOptions{Request: rand.Text()}
	cmd := o.reporting(&cobra.Command{
		Use:   "apply",
		Short: "Bring the indexes to the file's definitions",
		Long:  "Makes the changes that `waldex plan` shows, and returns when they are live.\nSearches are served and changes keep flowing meanwhile.",
		Example: `  waldex apply
  waldex apply --no-swap --yes   # rebuild, and leave the alias for ` + "`waldex swap`",
		Args: cobra.NoArgs,
		RunE: o.withNode(func(ctx context.Context, client *api.Client, _ []string) error {
			definitions, planned, err := o.plan(ctx, client, options.NoSwap)
			if err != nil {
				return err
			}
			shown := os.Stdout
			if o.json {
				shown = os.Stderr
			}
			printPlan(shown, planned.Indexes)
			planned.Indexes = slices.DeleteFunc(planned.Indexes, func(c admin.IndexChange) bool { return options.Skips(c.Action) })
			if len(planned.Indexes) == 0 {
				return o.report(planned, func() {})
			}
			consequence := "This changes the indexes as shown."
			if slices.ContainsFunc(planned.Indexes, func(c admin.IndexChange) bool { return c.Action == raftstate.Prune }) {
				consequence += " Those that the file lacks are deleted, with their documents."
			}
			if err := confirm(ctx, yes, consequence); err != nil {
				return err
			}
			for _, change := range planned.Indexes {
				change.Diff = nil // The digest stands for it.
				options.Shown = append(options.Shown, change)
			}
			ticket, err := api.Apply.Do(ctx, client, api.ApplyRequest{Definitions: definitions, Options: options})
			if err != nil {
				return err
			}
			result, err := followTicket(ctx, client, ticket, noWait)
			if err != nil {
				return err
			}
			return o.report(planned, result.print)
		}),
	})
	cmd.Flags().BoolVar(&options.NoSwap, "no-swap", false, "build and validate new generations, and leave the aliases")
	cmd.Flags().BoolVar(&options.Prune, "prune", false, "delete the indexes that the file lacks")
	cmd.Flags().BoolVar(&options.Force, "force", false, "allow the loss of over half of an index's documents")
	yesFlag(cmd, &yes)
	noWaitFlag(cmd, &noWait)
	return cmd
}
