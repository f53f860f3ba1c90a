package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"waldex/internal/config"
	"waldex/internal/model"
	"waldex/internal/node"
	"waldex/internal/plan"
	"waldex/internal/preview"
	"waldex/sink/search"
)

// largestSample bounds the memory, and the time for which a preview holds a snapshot.
const largestSample = 1000

func (o *options) previewCommand() *cobra.Command {
	var (
		mapping bool
		vectors bool
		sample  int
	)
	cmd := &cobra.Command{
		Use:   "preview INDEX [ID]",
		Short: "Print a document, or the mapping, from the file and Postgres",
		Long:  "Prints the document that a node would write for an id, as JSON. It changes\nnothing, and needs neither a target nor a running node.",
		Example: `  waldex preview products 7
  waldex preview products --sample 5
  waldex preview products --mapping`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch sampled := cmd.Flags().Changed("sample"); {
			case sampled && (mapping || len(args) == 2):
				return usageError{errors.New("--sample picks rows at random, so it goes with neither an id nor --mapping")}
			case vectors && mapping:
				return usageError{errors.New("--vectors is for documents, so it does not go with --mapping")}
			case sampled && (sample < 1 || sample > largestSample):
				return usageError{fmt.Errorf("--sample takes 1 to %d rows, as in --sample 5", largestSample)}
			case !sampled && !mapping && len(args) == 1:
				return usageError{errors.New("give a document's id after the index, --sample 5, or --mapping")}
			}
			file, err := o.loadConfig()
			if err != nil {
				return err
			}
			definition, err := findDefinition(file, args[0])
			if err != nil {
				return err
			}
			sources, err := node.NewSources(file)
			if err != nil {
				return err
			}
			defer sources.Close()
			p, err := preview.New(cmd.Context(), sources, definition)
			if err != nil {
				return err
			}
			if mapping {
				return printJSON(search.Mappings(file.Engine(definition.Targets()), p.Model))
			}
			if sample > 0 {
				samples, err := p.Sample(cmd.Context(), sample)
				if err != nil {
					return err
				}
				var documents []*json.RawMessage
				for i := range samples {
					documents = append(documents, &samples[i].Document)
				}
				if err := previewVectors(cmd.Context(), file, p.Model, vectors, documents...); err != nil {
					return err
				}
				return printJSON(samples)
			}
			document, err := p.Document(cmd.Context(), model.DocumentID(args[1]))
			if err != nil {
				return err
			}
			body := json.RawMessage(document.Body)
			if err := previewVectors(cmd.Context(), file, p.Model, vectors, &body); err != nil {
				return err
			}
			return printJSON(body)
		},
	}
	cmd.Flags().BoolVar(&mapping, "mapping", false, "print the index's mapping in place of a document")
	cmd.Flags().BoolVar(&vectors, "vectors", false, "ask the embedders for the vectors, which are otherwise left out")
	cmd.Flags().IntVar(&sample, "sample", 0, "print the documents of `N` rows picked at random, or why they have none")
	cmd.Flags().Bool("json", false, "changes nothing: the output is always JSON")
	return cmd
}

func findDefinition(file *config.Config, name string) (*plan.Definition, error) {
	definitions, err := file.Definitions()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, definition := range definitions {
		if definition.Name == name {
			return definition, nil
		}
		names = append(names, definition.Name)
	}
	return nil, usageError{fmt.Errorf("%s has no index %s%s", file.File, plan.Show(name), plan.Suggest(name, names))}
}
