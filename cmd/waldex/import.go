package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"waldex/internal/importer/debezium"
	"waldex/internal/importer/draft"
	"waldex/internal/importer/pgsync"
	"waldex/internal/model"
)

const maxImportBytes = 1 << 20

const importHelp = "The config goes to stdout. What did not carry over, and how the documents will\n" +
	"differ, goes to stderr. With --url or $DATABASE_URL the catalog is read too,\n" +
	"which makes both exact. An index that might show what the old pipeline hid is\n" +
	"commented out. Nothing is changed, and no password is copied."

func importCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:     "import",
		Short:   "Print the config that replaces PGSync, or Debezium and a sink",
		Example: "  waldex import pgsync schema.json > waldex.yaml",
	}, importer(&cobra.Command{
		Use:     "pgsync FILE",
		Short:   "Print the config for a schema.json",
		Long:    "Reads PGSync's schema.json; - is stdin.\n" + importHelp,
		Example: "  waldex import pgsync schema.json > waldex.yaml",
		Args:    cobra.ExactArgs(1),
	}, func(files []draft.File, db draft.Database, engine model.Engine) (*draft.Config, error) {
		return pgsync.Import(files[0], db, engine)
	}), importer(&cobra.Command{
		Use:     "debezium FILE...",
		Short:   "Print the config for source and sink connectors",
		Long:    "Reads the configs of Debezium's Postgres connector and of OpenSearch or\nElasticsearch sinks, as JSON or .properties; - is stdin.\n" + importHelp,
		Example: "  waldex import debezium source.json sink.properties > waldex.yaml",
		Args:    cobra.MinimumNArgs(1),
	}, debezium.Import))
}

func importer(cmd *cobra.Command, convert func([]draft.File, draft.Database, model.Engine) (*draft.Config, error)) *cobra.Command {
	var url string
	var engine model.Engine
	urlFlag(cmd, &url)
	engineFlag(cmd, &engine, "what the input shows, or opensearch")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		var files []draft.File
		for _, path := range paths {
			file, err := readImport(path)
			if err != nil {
				return usageError{err}
			}
			files = append(files, file)
		}
		db, err := readCatalogIfNamed(cmd.Context(), url)
		if err != nil {
			return err
		}
		config, err := convert(files, db, engine)
		if err != nil {
			return err
		}
		config.Sources[0].Address = cmp.Or(draft.PostgresAddress(url), config.Sources[0].Address)
		if _, err := fmt.Print(config.YAML()); err != nil {
			return err
		}
		printNotes("Did not carry over", config.Lost)
		printNotes("How the documents will differ", config.Differences)
		printNotes("Left to do", config.ToDo)
		if config.Empty() {
			return errors.New("no index could be carried over; the notes above say why")
		}
		return nil
	}
	return cmd
}

// readCatalogIfNamed goes on without a catalog if only the environment names a database, and that does not answer.
func readCatalogIfNamed(ctx context.Context, url string) (draft.Database, error) {
	connection := cmp.Or(url, os.Getenv("DATABASE_URL"))
	if connection == "" {
		return nil, nil
	}
	db, err := readCatalog(ctx, connection, true)
	if err == nil || url != "" || ctx.Err() != nil {
		return db, err
	}
	printNotes("Going on without the catalog at $DATABASE_URL", draft.Notes{err.Error()})
	return nil, nil
}

func readImport(path string) (draft.File, error) {
	file, input := draft.File{Name: "stdin"}, os.Stdin
	var err error
	if path != "-" {
		input, err = os.Open(path)
		if err != nil {
			return file, err
		}
		defer input.Close()
		file.Name = path
	}
	file.Data, err = io.ReadAll(io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxImportBytes+1))
	if len(file.Data) > maxImportBytes {
		err = fmt.Errorf("%s has over 1 MiB; is this the right file?", file.Name)
	}
	return file, err
}

func printNotes(heading string, notes draft.Notes) {
	if len(notes) == 0 {
		return
	}
	fmt.Fprintf(os.Stderr, "%s:\n", heading)
	for _, note := range notes {
		fmt.Fprint(os.Stderr, "  - ", wrapped("    ", note)[len("    "):])
	}
	fmt.Fprintln(os.Stderr)
}
