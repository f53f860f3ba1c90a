package rows

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	"waldex/internal/verify"
	"waldex/testenv"
)

// requireAgreement checks the two commands that read Postgres in their own ways.
func (w *world) requireAgreement() {
	for alias := range w.queries {
		result := w.node.CLI("verify", alias, "--json")
		testenv.Must(w.t, result.Err())
		documents := w.contents(alias)
		var reply struct{ Indexes []struct{ Checked int } }
		testenv.Must(w.t, json.Unmarshal([]byte(result.Stdout), &reply))
		if len(reply.Indexes) != 1 || reply.Indexes[0].Checked != len(documents) {
			w.t.Fatalf("verify did not check the %d documents of %s: %s", len(documents), alias, result.Stdout)
		}
		for id, document := range documents {
			preview := w.node.CLI("preview", alias, id)
			testenv.Must(w.t, preview.Err())
			indexed, err := json.Marshal(document)
			testenv.Must(w.t, err)
			if difference := testenv.DiffDocuments([]byte(preview.Stdout), indexed); difference != "" {
				w.t.Fatalf("the preview of %s %+q differs: %s", alias, id, difference)
			}
		}
	}
}

// requireExplained takes each join's table, and the number of its rows.
func (w *world) requireExplained(index, id string, want []string) {
	result := w.node.CLI("explain", w.prefix+index, id, "--json")
	testenv.Must(w.t, result.Err())
	var reply verify.Explanation
	testenv.Must(w.t, json.Unmarshal([]byte(result.Stdout), &reply))
	var got []string
	for _, table := range reply.Tables {
		got = append(got, fmt.Sprint(table.Table, " ", len(table.Rows)))
		if slices.ContainsFunc(table.Rows, func(row verify.Row) bool { return row.Store != verify.SameInStore }) {
			w.t.Fatalf("explain finds that the store differs: %s", result.Stdout)
		}
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("explain lists %q, want %q", got, want)
	}
}

func (w *world) requireRepaired(index, id string) {
	alias := w.prefix + index
	w.search.Do(w.t, "DELETE", "/"+alias+"_v1/_doc/"+url.PathEscape(id)+"?refresh=true", nil)
	testenv.Must(w.t, w.node.CLI("verify", alias, "--repair").Err())
	w.requireEqual()
}

func (w *world) requireFound(index, query string, want []string) {
	var reply struct {
		Hits struct {
			Hits []struct {
				ID string `json:"_id"`
			}
		}
	}
	testenv.Must(w.t, w.search.Call("POST", "/"+w.prefix+index+"/_search", json.RawMessage(`{"query":`+query+`}`), &reply))
	var found []string
	for _, hit := range reply.Hits.Hits {
		found = append(found, hit.ID)
	}
	slices.Sort(found)
	if !slices.Equal(found, want) {
		w.t.Fatalf("%s finds %q, want %q", query, found, want)
	}
}
