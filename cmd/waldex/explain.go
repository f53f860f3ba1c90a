package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"waldex/internal/api"
	"waldex/internal/model"
	"waldex/internal/verify"
)

func (o *options) explainCommand() *cobra.Command {
	return o.reporting(&cobra.Command{
		Use:   "explain INDEX ID",
		Short: "Show why one document is as it is",
		Long: "Shows the rows behind a document, its version, what is pending or rejected, why\n" +
			"it is left out, and how the index differs. Exits 0 if the index agrees with\nPostgres about it.",
		Example: "  waldex explain products 7",
		Args:    cobra.ExactArgs(2),
		RunE: o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
			if args[0] == "" || args[1] == "" {
				return usageError{errors.New("the name of an index or an id cannot be empty")}
			}
			e, err := api.Explain.Do(ctx, client, api.ExplainRequest{Index: args[0], ID: model.DocumentID(args[1])})
			if err != nil {
				return err
			}
			err = o.report(e, func() { printExplanation(os.Stdout, e) })
			if err == nil && e.Verdict != verify.Equal {
				return errReported
			}
			return err
		}),
	})
}

var verdictMeanings = map[verify.Verdict]string{
	verify.Equal:     "the index agrees with Postgres",
	verify.Missing:   "the index lacks it",
	verify.Stale:     "the index has it otherwise than Postgres",
	verify.Extra:     "the index has a copy that it should not",
	verify.Rejected:  "it could not be built or written",
	verify.Pending:   "a change has not reached the index yet; `waldex status` shows what holds it up",
	verify.Unchecked: "Postgres cannot say what it should be",
}

func printExplanation(w io.Writer, e verify.Explanation) {
	say := func(label, format string, args ...any) {
		const margin = "          "
		fmt.Fprintf(w, "%-*s%s", len(margin), label, wrapped(margin, printable(fmt.Sprintf(format, args...)))[len(margin):])
	}
	say("Document", "%s in %s", withRouting(string(e.ID), e.Routing), e.Generation)
	say("Verdict", "%s: %s", e.Verdict, verdictMeanings[e.Verdict])
	if e.Reject != nil {
		say("Reject", "%s (at version %d)", e.Reject.Reason, e.Reject.Version)
	} else if e.Reason != "" {
		say("Reason", "%s", e.Reason)
	}
	if !e.Due.IsZero() {
		say("Due", "now() has it written again at %s", e.Due.Format(time.RFC3339))
	}
	if e.Absence != "" {
		say("Postgres", "no document: %s", e.Absence)
	}
	if e.Filter != nil {
		say("Where", "%s", e.Filter.Where)
		if e.Filter.Condition != e.Filter.Where {
			say("", "%s is not true", e.Filter.Condition)
		}
		for _, name := range slices.Sorted(maps.Keys(e.Filter.Values)) {
			say("", "%s is %s", name, e.Filter.Values[name])
		}
	}
	if len(e.Copies) == 0 {
		say("Index", "nothing under this id")
	}
	for _, found := range e.Copies {
		what := "a document"
		if found.Tombstone {
			what = "a tombstone"
		}
		what = fmt.Sprintf("%s at version %d", withRouting(what, found.Routing), found.Version)
		if !found.IndexedAt.IsZero() {
			what += ", written " + found.IndexedAt.Format(time.RFC3339)
		}
		say("Index", "%s", what)
	}
	say("Version", "waldex is at %d", e.Version)
	if len(e.Pending) == 0 {
		say("Pending", "nothing")
	} else {
		say("Pending", "a write waits in the %s lane", strings.Join(e.Pending, " and the "))
	}
	if len(e.Differences) > 0 {
		fmt.Fprintln(w, "\nDifferences:")
		printDifferences(w, "  ", e.Differences, "Postgres", "index")
	}
	printRows(w, e.Tables)
	if e.Verdict == verify.Missing || e.Verdict == verify.Stale || e.Verdict == verify.Extra {
		fmt.Fprintf(w, "\n`waldex verify %s --repair` fixes it.\n", e.Name)
	}
}

var storeMeanings = map[verify.InStore]string{
	verify.DiffersInStore: "waldex's copy of this row differs:",
	verify.NotInStore:     "waldex has no copy of this row",
	verify.OnlyInStore:    "only waldex has this row here; Postgres does not",
}

func printRows(w io.Writer, tables []verify.TableRows) {
	if len(tables[model.RootEdge].Rows) == 0 {
		return
	}
	fmt.Fprintln(w, "\nRows:")
	for _, table := range tables {
		name := table.Table
		if table.Source != model.DefaultSource {
			name = table.Source + ": " + name
		}
		fmt.Fprintf(w, "  %s\n", printable(name))
		if len(table.Rows) == 0 {
			fmt.Fprintln(w, "    none")
		}
		for _, row := range table.Rows {
			fmt.Fprintf(w, "    %s\n", printable(string(row.Values)))
			if row.Store != verify.SameInStore {
				fmt.Fprintf(w, "      %s\n", storeMeanings[row.Store])
				printDifferences(w, "      ", row.Differences, "Postgres", "waldex")
			}
		}
		if table.More {
			fmt.Fprintln(w, "    and more")
		}
	}
}
