package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"waldex/internal/api"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verifier"
	"waldex/internal/verify"
)

func (o *options) verifyCommand() *cobra.Command {
	var request verifier.Request
	var cancel bool
	cmd := o.reporting(&cobra.Command{
		Use:   "verify [INDEX]",
		Short: "Compare indexes with Postgres, and repair what differs",
		Long: "Compares the documents of an index, or of each, with a join that Postgres makes,\n" +
			"while changes keep flowing. Exits 1 if any is missing, stale or extra and not\nrepaired, is a reject, or cannot be checked.",
		Example: `  waldex verify products
  waldex verify --sample 1000
  waldex verify products --repair
  waldex verify products --against products_old`,
		Args: cobra.MaximumNArgs(1),
	})
	flags := cmd.Flags()
	flags.IntVar(&request.Sample, "sample", 0, "look only at `N` rows and N documents, picked at random")
	flags.StringVar(&request.CountBy, "count-by", "", "also count the documents for each value of a `FIELD`")
	flags.BoolVar(&request.Repair, "repair", false, "write or remove the documents that are wrong")
	flags.StringVar(&request.Against, "against", "", "compare with the `OTHER` index, in place of Postgres")
	flags.BoolVar(&cancel, "cancel", false, "stop the comparisons that are under way")
	noWaitFlag(cmd, &request.NoWait)
	cmd.RunE = o.withNode(func(ctx context.Context, client *api.Client, args []string) error {
		request.Index, request.Request = optional(args), rand.Text()
		if err := checkVerifyFlags(request, cancel, flags.Changed); err != nil {
			return usageError{err}
		}
		if cancel {
			reply, err := api.CancelVerify.Do(ctx, client, api.CancelVerifyRequest{Index: request.Index})
			if err != nil {
				return err
			}
			return o.report(reply, func() { fmt.Printf("Cancelled %s.\n", plural(reply.Cancelled, "comparison")) })
		}
		report, err := awaitReply(ctx, client, api.Verify, request)
		if err != nil {
			return stillRunning(err)
		} else if request.NoWait {
			return o.report(map[string]bool{"started": true}, func() { fmt.Println("Started; `waldex status` shows the progress and the result.") })
		}
		if err := o.report(report, func() { printVerified(os.Stdout, report.Indexes, request) }); err != nil {
			return err
		}
		for _, problem := range report.Problems {
			err = errors.Join(err, &problem)
		}
		if err == nil && slices.ContainsFunc(report.Indexes, func(r verify.Result) bool { return !r.Whole() }) {
			return errReported
		}
		return err
	})
	return cmd
}

func checkVerifyFlags(r verifier.Request, cancel bool, given func(flag string) bool) error {
	switch {
	case given("sample") && (r.Sample < 1 || r.Sample > plan.MaxSample):
		return fmt.Errorf("--sample must be from 1 to %d; leave it out to look at every document", plan.MaxSample)
	case given("count-by") && r.CountBy == "" || given("against") && r.Against == "":
		return errors.New("the name of a field or an index cannot be empty")
	case cancel && (r.Options != verify.Options{} || r.NoWait):
		return errors.New("--cancel goes with no other flag")
	case r.Index == "" && (r.Against != "" || r.CountBy != ""):
		return errors.New("--against and --count-by are for one index; name it")
	case r.Against != "" && r.Repair:
		return errors.New("--repair makes an index equal to Postgres, so it does not go with --against")
	case r.NoWait && (r.Against != "" || r.CountBy != ""):
		return errors.New("`waldex status` does not show the result of --against or --count-by, so they do not go with --no-wait")
	}
	return nil
}

func printVerified(w io.Writer, results []verify.Result, request verifier.Request) {
	targets := targetsOf(results, func(r verify.Result) string { return r.Target })
	for i, r := range results {
		if i > 0 {
			fmt.Fprintln(w)
		}
		reference := "Postgres"
		if r.Against != "" {
			reference = printable(r.Against)
		}
		name := r.Generation + model.OnTarget(r.Target, targets)
		fmt.Fprint(w, wrapped("", name+" "+verdictOn(r, reference)))
		printFindings(w, r, reference)
		printGroups(w, r, request.CountBy, reference)
		for _, note := range notesOn(r, request.Repair) {
			fmt.Fprint(w, "\n", wrapped("", note))
		}
	}
}

func verdictOn(r verify.Result, reference string) string {
	counts := plural(r.Checked, "document") + " checked"
	if r.Drift() > 0 {
		counts += fmt.Sprintf(", %s missing, %s stale, %s extra", formatCount(r.Missing), formatCount(r.Stale), formatCount(r.Extra))
	}
	if r.Rejected > 0 {
		counts += ", " + formatCount(r.Rejected) + " rejected"
	}
	verdict := "equals"
	if r.Drift() > 0 || r.Rejected > 0 {
		verdict = "differs from"
	} else if r.Unchecked > 0 {
		verdict = "may differ from"
	}
	return fmt.Sprintf("%s %s: %s.", verdict, reference, counts)
}

func printFindings(w io.Writer, r verify.Result, reference string) {
	if len(r.Fields) > 0 {
		var rows [][]string
		for _, f := range r.Fields {
			rows = append(rows, []string{f.Field, formatCount(f.Differs), formatCount(f.Missing), formatCount(f.Extra), string(f.ExampleID)})
		}
		fmt.Fprintln(w)
		printTable(w, []string{"FIELD", "DIFFERS", "MISSING", "EXTRA", "EXAMPLE"}, rows)
	}
	printExamples(w, "Examples:", r.Examples, reference, r.Generation)
	printExamples(w, "Wrong after the repair:", r.StillWrong, reference, r.Generation)
}

func printExamples(w io.Writer, title string, examples []verify.Finding, reference, generation string) {
	if len(examples) > 0 {
		fmt.Fprintln(w, "\n"+title)
	}
	for _, example := range examples {
		fmt.Fprintf(w, "  %-7s %s\n", example.Kind, printable(withRouting(string(example.ID), example.Routing)))
		if example.Reason != "" {
			fmt.Fprint(w, wrapped("    ", printable(example.Reason)))
		}
		printDifferences(w, "    ", example.Differences, reference, generation)
	}
}

func withRouting(id, routing string) string {
	if routing == "" {
		return id
	}
	return id + " (routing " + routing + ")"
}

func printDifferences(w io.Writer, margin string, differences []verify.Difference, expected, indexed string) {
	width := max(len(expected), len(indexed)) + len(":")
	for _, d := range differences {
		fmt.Fprint(w, margin, printable(d.Field), "\n")
		for i, value := range [][]byte{d.Expected, d.Indexed} {
			fmt.Fprintf(w, "%s  %-*s %s\n", margin, width, []string{expected, indexed}[i]+":", cmp.Or(printable(string(value)), "(no such field)"))
		}
	}
}

// listedGroups is how many values without drift the text lists.
const listedGroups = 20

func printGroups(w io.Writer, r verify.Result, field, reference string) {
	var rows [][]string
	for i, g := range r.Groups {
		if g.Wrong > 0 || i < listedGroups {
			rows = append(rows, []string{g.Value, formatCount(g.Postgres), formatCount(g.Index), formatCount(g.Wrong)})
		}
	}
	if rows == nil {
		return
	}
	fmt.Fprintln(w)
	printTable(w, []string{printable(field), strings.ToUpper(reference), "INDEX", "WRONG"}, rows)
	if more := len(r.Groups) + r.GroupsLeftOut - len(rows); more > 0 {
		fmt.Fprintf(w, "and %s more\n", plural(int64(more), "value"))
	}
}

func notesOn(r verify.Result, repairing bool) (notes []string) {
	if r.Rejected > 0 {
		notes = append(notes, fmt.Sprintf("No repair can write a reject: `waldex rejects list %s` gives the reasons.", r.Name))
	}
	if r.Unchecked > 0 {
		notes = append(notes, fmt.Sprintf("Not compared: %s that Postgres could not give.", plural(r.Unchecked, "document")))
	}
	if r.Ignored != nil {
		notes = append(notes, "Not compared, as the engine does not return them as sent: the fields "+strings.Join(r.Ignored, ", ")+".")
	}
	if r.Reloaded != nil {
		notes = append(notes, "Writing them again was not enough, so these tables were read again: "+strings.Join(r.Reloaded, ", ")+".")
	}
	switch left := r.Drift() - r.Repaired; {
	case r.Drift() == 0 || r.Against != "":
	case !repairing:
		notes = append(notes, fmt.Sprintf("`waldex verify %s --repair` fixes them, and `waldex explain %[1]s ID` looks into one.", r.Name))
	case left == 0:
		notes = append(notes, fmt.Sprintf("Repaired %s.", plural(r.Repaired, "document")))
	default:
		notes = append(notes, fmt.Sprintf("Repaired %s; %s still wrong. `waldex explain %s ID` looks into one.", plural(r.Repaired, "document"), formatCount(left), r.Name))
	}
	return notes
}
