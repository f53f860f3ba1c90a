package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"waldex/internal/importer/draft"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
)

func initCommand() *cobra.Command {
	var url string
	var engine model.Engine
	cmd := &cobra.Command{
		Use:   "init TABLE...",
		Short: "Print a config drawn from the foreign keys",
		Long: "Prints a config with an index for each table, embedding the tables that foreign\n" +
			"keys, join tables and x_type/x_id pairs lead to. Lists that may grow without end\n" +
			"are counted. Deleted rows, and what looks private, are left out. It reads only\n" +
			"the catalog and its statistics, and changes nothing.",
		Example: "  waldex init products > waldex.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			connection := cmp.Or(url, os.Getenv("DATABASE_URL"))
			if connection == "" {
				return usageError{errors.New("name the database with --url or $DATABASE_URL")}
			}
			db, err := readCatalog(cmd.Context(), connection, false)
			if err != nil {
				return err
			}
			var tables []plan.TableName
			for _, arg := range args {
				name, ok := plan.ParseTableName(arg)
				// A shell eats the quotes that SQL needs around capitals.
				if exact := (plan.TableName{Name: arg}); db.Find(name) == nil && db.Find(exact) != nil {
					name = exact
				} else if !ok {
					return usageError{fmt.Errorf("%s must be table or schema.table", plan.Show(arg))}
				}
				tables = append(tables, name)
			}
			config, err := draft.FromTables(db, draft.PostgresAddress(url), tables)
			if err != nil {
				return err
			}
			config.Engine = engine
			_, err = fmt.Print(config.YAML())
			return err
		},
	}
	urlFlag(cmd, &url)
	engineFlag(cmd, &engine, "opensearch")
	return cmd
}

func urlFlag(cmd *cobra.Command, url *string) {
	cmd.Flags().StringVar(url, "url", "", "the database's `URL` (default: $DATABASE_URL)")
}

// readCatalog gives a result that is not nil, even for a database with no tables.
func readCatalog(ctx context.Context, url string, withPublications bool) (draft.Database, error) {
	source, err := replication.New(replication.Config{URL: url})
	if err != nil {
		return nil, usageError{err}
	}
	defer source.Close()
	tables, err := source.ListTables(ctx)
	if err != nil {
		return nil, err
	}
	if withPublications {
		err = source.ListPublications(ctx, tables)
	}
	return append(draft.Database{}, tables...), err
}
