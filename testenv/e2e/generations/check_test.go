package generations

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestCheckTriesRealDocumentsAndLeavesNothing(t *testing.T) {
	s := prepare(t)
	gateway := testenv.NewGateway(t, s.search.URL, nil)
	env := testenv.Connections(s.db, &testenv.OpenSearch{URL: gateway.URL})
	s.nodes = []*testenv.Node{testenv.NewNode(t, testenv.NodeOptions{Config: s.config, Env: env})}
	indexes := func() []string { return slices.Sorted(maps.Keys(s.search.Do(t, "GET", "/"+s.alias+"*/_alias", nil))) }
	template := "/_index_template/" + s.alias
	s.search.Do(t, "PUT", template, fmt.Sprintf(`{"index_patterns": ["%s_v*"], "template": {"aliases": {"%[1]s-given": {}}}}`, s.alias))
	t.Cleanup(func() { s.search.Do(t, "DELETE", template, nil) })
	others := s.alias + "_v0_trial_others"
	s.search.Do(t, "PUT", "/"+others, nil)

	// What a kill leaves is what a check leaves that cannot delete.
	gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodDelete {
			testenv.HangUp(w, r, server)
		}
		server.ServeHTTP(w, r)
	})
	s.run("check", 1, testenv.ForEngine("no answer from OpenSearch"))
	if left := indexes(); len(left) != 2 {
		t.Fatalf("the indexes are %v", left)
	}
	s.requireCount("-given", 0)
	gateway.Follow(nil)

	s.edit(key("mappings: {properties: {slug: {type: integer}}}")...)
	s.run("check", 1, "about 200 of 200 documents would be rejects", "field [slug] of type [integer]")
	s.db.Exec(t, `UPDATE products SET slug = id WHERE id > 3`)
	result := s.nodes[0].CLI("check")
	if result.ExitCode != 0 || !strings.Contains(result.Stdout, "about 3 of 200") || strings.Contains(result.Stdout, "product-") {
		t.Errorf("with a few rows that do not fit: %+v", result)
	}
	if left := indexes(); !slices.Equal(left, []string{others}) {
		t.Errorf("the indexes are %v", left)
	}

	s.edit("indexes:\n", "notify: {url: 'http://127.0.0.1:1', secret: not base64}\nindexes:\n")
	s.run("check", 1, "Standard Webhooks libraries cannot verify")
}
