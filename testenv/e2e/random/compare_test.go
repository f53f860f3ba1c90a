package random

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"waldex/internal/verify"
	"waldex/testenv"
)

type expectedDocument struct {
	ID, Routing string
	Doc         json.RawMessage
}

func (r *trial) expected(alias string) []expectedDocument {
	conn := r.databases[0].Connect(r)
	defer conn.Close(r.Context())
	_, err := conn.Exec(r.Context(), "SET timezone = 'UTC'")
	testenv.Must(r, err)
	var documents []expectedDocument
	testenv.Must(r, conn.QueryRow(r.Context(), fmt.Sprintf("SELECT coalesce(jsonb_agg(e), '[]') FROM (%s) e", r.indexes[alias].query)).Scan(&documents))
	return documents
}

func (r *trial) requireEqual(alias string) {
	query := r.indexes[alias].query
	if err := r.search.Compare(alias, r.databases[0], "SELECT id, doc FROM ("+query+") e"); err != nil {
		r.Fatalf("%v\nrejects: %s\nthe query is %s", err, r.node.CLI("rejects", "list").Stdout, query)
	}
	var reply struct {
		Hits struct {
			Hits []struct {
				ID      string `json:"_id"`
				Routing string `json:"_routing"`
			}
		}
	}
	testenv.Must(r, r.search.Call(http.MethodGet, "/"+alias+"/_search?size=1000&_source_includes=_waldex", nil, &reply))
	got, want := map[string]string{}, map[string]string{}
	for _, hit := range reply.Hits.Hits {
		got[hit.ID] = hit.Routing
	}
	for _, document := range r.expected(alias) {
		want[document.ID] = document.Routing
	}
	if !maps.Equal(got, want) {
		r.Fatalf("%s has the routings %q, and should have %q", alias, got, want)
	}
	r.compared += len(want)
}

// requirePreviews has `waldex preview` build one document of each index.
func (r *trial) requirePreviews() {
	for _, alias := range r.aliases {
		documents := r.expected(alias)
		if len(documents) == 0 {
			continue
		}
		want := pick(r.dice, documents...)
		// An id may start with a minus sign.
		result := testenv.Command{Args: []string{"preview", "-c", r.node.ConfigFile, alias, "--", want.ID}}.Run()
		testenv.Must(r, result.Err())
		if difference := testenv.DiffDocuments([]byte(result.Stdout), want.Doc); difference != "" {
			r.Fatalf("the preview of %q in %s differs: %s", want.ID, alias, difference)
		}
	}
}

// requireExplanations has `waldex explain` set the store beside Postgres for one document of each index.
func (r *trial) requireExplanations() {
	for _, alias := range r.aliases {
		documents := r.expected(alias)
		if len(documents) == 0 {
			continue
		}
		command := r.node.Command("explain", "--json", alias)
		command.Args = append(command.Args, "--", pick(r.dice, documents...).ID)
		result := command.Run()
		testenv.Must(r, result.Err())
		var explanation verify.Explanation
		testenv.Must(r, json.Unmarshal([]byte(result.Stdout), &explanation))
		for _, table := range explanation.Tables {
			if slices.ContainsFunc(table.Rows, func(row verify.Row) bool { return row.Store != verify.SameInStore }) {
				r.Fatalf("explain finds that the store differs in %s: %s", table.Table, result.Stdout)
			}
		}
	}
}
