package main

import (
	"encoding/json"
	"strings"
	"testing"

	"waldex/internal/preview"
	"waldex/testenv"
)

type shop struct {
	db    *testenv.DB
	alias string
	*testenv.Node
}

// newShop prepares a node for a small shop, after edits to its config given as old and new.
func newShop(t *testing.T, edits ...string) shop {
	db, search := testenv.Shop(t, 20), testenv.SharedOpenSearch(t)
	alias := search.IndexName(t, "cli")
	config := strings.NewReplacer(edits...).Replace(shopConfig(t, alias))
	return shop{db, alias, testenv.NewNode(t, testenv.NodeOptions{Config: config, Env: testenv.Connections(db, search)})}
}

// footprint counts the slots and publications in the shop's database.
func (s shop) footprint(t *testing.T) string {
	return testenv.Value[string](t, s.db, `SELECT format('%s slots, %s publications',
		(SELECT count(*) FROM pg_replication_slots WHERE database = current_database()), (SELECT count(*) FROM pg_publication))`)
}

func (s shop) expectFootprint(t *testing.T, want string) {
	t.Helper()
	if got := s.footprint(t); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPreviewAndCheckChangeNothing(t *testing.T) {
	s := newShop(t)
	expect(t, s.CLI("check"), 0, "ok       index "+s.alias, "0 failures")
	expect(t, s.CLI("check", "--json"), 0, `"ok": true`, `"failures": []`)

	s.Env = append(s.Env, "OPENSEARCH_URL=")
	result := s.CLI("preview", s.alias, "7")
	testenv.Must(t, result.Err())
	want := testenv.Value[string](t, s.db, `SELECT doc::text FROM expected_products WHERE id = '7'`)
	if difference := testenv.DiffDocuments([]byte(result.Stdout), []byte(want)); difference != "" {
		t.Error(difference)
	}
	expect(t, s.CLI("preview", s.alias, "--mapping", "--json"), 0, `"properties"`, `"_waldex"`)
	expect(t, s.CLI("preview", s.alias, "7000"), 1, "7000")
	var samples []preview.Sampled
	testenv.Must(t, json.Unmarshal([]byte(s.CLI("preview", s.alias, "--sample", "3").Stdout), &samples))
	if len(samples) != 3 {
		t.Errorf("got %d samples", len(samples))
	}
	for _, sample := range samples {
		want := testenv.Value[string](t, s.db, `SELECT doc::text FROM expected_products WHERE id = $1`, string(sample.ID))
		if difference := testenv.DiffDocuments(sample.Document, []byte(want)); difference != "" {
			t.Error(difference)
		}
	}
	s.expectFootprint(t, "0 slots, 0 publications")
}

func TestUnknownColumnIsAConfigErrorEverywhere(t *testing.T) {
	s := newShop(t, "slug, title", "slug, titel")
	for _, call := range [][]string{{"check"}, {"preview", s.alias, "1"}, {"run", "--http", s.HTTP}} {
		expect(t, s.CLI(call...), 2, "waldex.yaml:10", "did you mean title")
	}
	s.expectFootprint(t, "0 slots, 0 publications")
}

func TestRejectsResyncAndTeardown(t *testing.T) {
	s := newShop(t, "    embed:\n      seller:", "    mappings: {properties: {slug: {type: integer}}}\n    embed:\n      seller:")
	s.db.Exec(t, `UPDATE products SET slug = CASE id WHEN 3 THEN E'private\x1b[2J' ELSE id::text END`)
	testenv.Must(t, s.Start())
	s.Wait(t)

	expect(t, s.CLI("status"), 1, "degraded", "documents_rejected")
	expect(t, s.CLI("rejects", "list"), 0, s.alias+": 1 reject\n  3\n", "private [2J")
	expect(t, s.CLI("rejects", "list", s.alias, "--json"), 0, `"total": 1`, `"id": "3"`)
	expect(t, s.CLI("rejects", "list", "nothing"), 2, s.alias)
	expect(t, s.CLI("rejects", "retry"), 1, "Retried 1 document; 1 still rejected")
	if _, body := get(t, s.Node, "/v1/status"); strings.Contains(body+s.Log(t), "private") {
		t.Errorf("row data is in the log or on the HTTP port: %s", body)
	}
	s.db.Exec(t, `UPDATE products SET slug = '3' WHERE id = 3`)
	if code, body := get(t, s.Node, "/v1/wait?lsn="+testenv.Value[string](t, s.db, `SELECT pg_current_wal_lsn()::text`)); code != 200 {
		t.Errorf("/v1/wait gave %d %s", code, body)
	}
	s.AwaitHealthy(t)
	expect(t, s.CLI("status"), 0, "Health: ok")
	expect(t, s.CLI("check"), 0)
	expect(t, s.CLI("resync", "selers"), 2, "did you mean sellers")
	expect(t, s.CLI("resync", "sellers"), 0, "searchable")

	// From a machine where no node runs, the cluster's slot is left alone.
	elsewhere := testenv.Command{Args: []string{"teardown", "--yes", "-c", s.ConfigFile, "--data-dir", t.TempDir()}, Env: s.Env}
	expect(t, elsewhere.Run(), 1, "in use")
	s.expectFootprint(t, "1 slots, 1 publications")
	expect(t, s.CLI("teardown", "--slot-only", "--yes"), 0, "halted")
	s.expectFootprint(t, "0 slots, 1 publications")
	expect(t, s.CLI("wait"), 1, "torn down")
	expect(t, s.CLI("resync"), 0)
	s.expectFootprint(t, "1 slots, 1 publications")

	s.Terminate()
	testenv.Eventually(t, func() error { return s.CLI("teardown", "--yes").Err() })
	s.expectFootprint(t, "0 slots, 0 publications")
	expect(t, s.CLI("teardown", "--yes"), 0, "There was no slot")
}
