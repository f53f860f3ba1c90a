package main

import (
	"errors"

	"github.com/spf13/cobra"

	"waldex/internal/model"
)

// engineValue is the flag of the commands that print a config. It is empty unless it was given.
type engineValue model.Engine

func engineFlag(cmd *cobra.Command, engine *model.Engine, byDefault string) {
	cmd.Flags().Var((*engineValue)(engine), "engine", "write to this `ENGINE`: opensearch or elasticsearch (default: "+byDefault+")")
}

func (v *engineValue) String() string { return string(*v) }

func (*engineValue) Type() string { return "string" }

func (v *engineValue) Set(text string) error {
	if engine := model.Engine(text); engine != model.OpenSearch && engine != model.Elasticsearch {
		return errors.New("choose opensearch or elasticsearch")
	}
	*v = engineValue(text)
	return nil
}

// targetsOf lists those of some rows, for [model.OnTarget].
func targetsOf[Row any](rows []Row, target func(Row) string) (targets []string) {
	for _, row := range rows {
		targets = append(targets, target(row))
	}
	return targets
}
