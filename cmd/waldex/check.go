package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"waldex/internal/check"
	"waldex/internal/model"
)

func (o *options) checkCommand() *cobra.Command {
	var offline bool
	cmd := o.reporting(&cobra.Command{
		Use:     "check",
		Short:   "Test the config, Postgres and the targets",
		Long:    "Tests the config, Postgres and the targets, and prints the SQL or setting that\nfixes each failure. It tries real documents in an index that it deletes again,\nand needs no running node.",
		Example: "  waldex check -c waldex.yaml\n  waldex check --offline   # in a pull request",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := o.loadConfig()
			if err != nil {
				return err
			}
			var report *check.Report
			if offline {
				report = check.Offline(file)
			} else {
				report = check.Run(cmd.Context(), file)
			}
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			switch err := o.report(report, func() { printCheck(os.Stdout, report) }); {
			case err != nil || report.OK:
				return err
			case report.WrongConfig():
				return usageError{errReported}
			}
			return errReported
		},
	})
	cmd.Flags().BoolVar(&offline, "offline", false, "test only what needs no server and no secret")
	return cmd
}

func printCheck(w io.Writer, report *check.Report) {
	for _, c := range report.Checks {
		fmt.Fprintf(w, "%-8s %s\n", c.Outcome, printable(c.Subject))
	}
	printProblems(w, "warning", report.Warnings)
	printProblems(w, "failure", report.Failures)
	fmt.Fprintf(w, "\n%s, %s.\n", plural(int64(len(report.Failures)), "failure"), plural(int64(len(report.Warnings)), "warning"))
}

// printProblems keeps lines whole, so that their SQL or YAML can be pasted.
func printProblems(w io.Writer, label string, problems []model.Problem) {
	for _, problem := range problems {
		fmt.Fprint(w, "\n", label, ": ", indented("", problem.Message))
		if problem.Fix != "" {
			fmt.Fprint(w, "    ", indented("", problem.Fix))
		}
	}
}
