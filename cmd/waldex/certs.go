package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"waldex/internal/certs"
)

func (o *options) certsCommand() *cobra.Command {
	var operator string
	cmd := &cobra.Command{
		Use:   "certs DIR",
		Short: "Write the certificates of members and operators",
		Long:  "Writes a certificate for each member in cluster.members that lacks one, and a CA\nunless DIR has one. It overwrites nothing, and prints the files that it wrote.",
		Example: `  waldex certs ./certs
  waldex certs ./certs --operator ci   # for --tls ./certs/ci`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := args[0]
			if !cmd.Flags().Changed("operator") {
				return o.writeMemberCerts(dir)
			}
			if err := certs.CheckOperatorName(operator); err != nil {
				return usageError{err}
			}
			if !certs.HasAuthority(dir) {
				return fmt.Errorf("%s has no ca.crt\n    Name the directory that holds the cluster's ca.crt and ca.key. For a new cluster, run `waldex certs DIR` first", dir)
			}
			written, err := certs.WriteOperator(dir, operator)
			folder := printable(filepath.Join(dir, operator))
			return printWritten(written, err,
				"Whoever has "+folder+" can give every command for a year, with --server and --tls.",
				folder+" has a certificate. To renew it, delete its tls.crt first.")
		},
	}
	cmd.Flags().StringVar(&operator, "operator", "", "write DIR/`NAME`/, with a certificate that gives commands and is no member's")
	return cmd
}

func (o *options) writeMemberCerts(dir string) error {
	file, err := o.loadConfig()
	if err != nil {
		return err
	}
	cluster, err := file.Cluster()
	if err != nil {
		return err
	}
	if len(cluster.Members) == 0 {
		return usageError{fmt.Errorf("%s lists no cluster.members, and a cluster of one needs no certificates\n"+
			"    To reach it with --server, list it there as the only member", file.File)}
	}
	written, err := certs.Write(dir, cluster.Members)
	return printWritten(written, err,
		"Give each member ca.crt and its own .crt and .key. Keep ca.key off the members.",
		"Every member has a certificate. To renew one, delete its .crt first.")
}

func printWritten(paths []string, err error, advice, ifNone string) error {
	for _, path := range paths {
		fmt.Println(printable(path))
	}
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		advice = ifNone
	}
	fmt.Fprintln(os.Stderr, advice)
	return nil
}
