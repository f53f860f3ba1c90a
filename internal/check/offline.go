package check

import (
	"waldex/internal/config"
	"waldex/internal/model"
)

const noIndexes = "indexes: the file has none, so it cannot start a new cluster"

// Offline tests what needs no server, no secret and no file but this one.
func Offline(file *config.Config) *Report {
	r := &Report{OK: true, Failures: []model.Problem{}, Warnings: []model.Problem{}}
	file = file.Offline()
	if !file.OnlyIndexes() {
		r.judge("config", failure(file.Sources()), failure(file.Targets()), failure(file.Embedders()), failure(file.Notify()),
			failure(file.Node(config.Node{})), failure(file.Cluster()))
	}
	if file.HasIndexes() {
		r.judge("definitions", failure(file.DefinitionsToApply()))
	} else {
		r.skip(noIndexes)
	}
	for _, name := range file.Lacking() {
		r.skip("the value of $" + name)
	}
	r.skip("tables, columns and servers")
	return r
}

func failure[T any](_ T, err error) error { return err }
