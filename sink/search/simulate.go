package search

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"

	"waldex/sink"
)

// Pipelines lists the ingest pipelines of the index, be they from a template, in the order in which they run.
func (c *Cluster) Pipelines(ctx context.Context, gen sink.Generation) (names []string, err error) {
	defer public(&err, "read the settings of index "+gen.Name())
	var indexes map[string]struct {
		Settings struct{ Index map[string]string }
	}
	const only = "?filter_path=*.settings.index.default_pipeline,*.settings.index.final_pipeline"
	err = c.ask(ctx, http.MethodGet, pathOf(gen.Name())+only, nil, &indexes)
	for _, setting := range []string{"default_pipeline", "final_pipeline"} {
		if name := indexes[gen.Name()].Settings.Index[setting]; name != "" && name != "_none" {
			names = append(names, name)
		}
	}
	return names, err
}

// Simulate gives the body that the pipelines would make of each document, or nil
// for one that they drop or fail on. It writes nothing.
func (c *Cluster) Simulate(ctx context.Context, gen sink.Generation, pipelines []string, documents []sink.Copy) (bodies [][]byte, err error) {
	defer public(&err, "simulate the ingest pipelines of index "+gen.Name())
	var processors []object
	for _, name := range pipelines {
		processors = append(processors, object{"pipeline": object{"name": name}})
	}
	now := timestamp()
	bodies = make([][]byte, len(documents))
	return bodies, inHalves(0, len(documents), func(from, to int) error {
		var docs []object
		for _, document := range documents[from:to] {
			members := bytes.TrimSpace(document.Body)
			members = bytes.TrimSpace(members[1 : len(members)-1])
			source := json.RawMessage(appendSource(nil, members, document.Version, now, false))
			doc := object{"_index": gen.Name(), "_id": document.ID, "_version": document.Version, "_source": source}
			if document.Routing != "" {
				doc["_routing"] = document.Routing
			}
			docs = append(docs, doc)
		}
		var reply struct {
			Docs []struct {
				Doc *struct {
					Source json.RawMessage `json:"_source"`
				}
			}
		}
		err := c.ask(ctx, http.MethodPost, "/_ingest/pipeline/_simulate", object{"pipeline": object{"processors": processors}, "docs": docs}, &reply)
		if err != nil {
			return err
		} else if len(reply.Docs) != len(docs) {
			return errGarbled
		}
		for i, result := range reply.Docs {
			if result.Doc != nil {
				bodies[from+i] = hit{Version: documents[from+i].Version, Source: result.Doc.Source}.copy().Body
			}
		}
		return nil
	})
}
