package generations

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestApplyTakesTheCheapestWay(t *testing.T) {
	s := running(t)
	s.db.Exec(t, `CREATE TABLE reviews (id int PRIMARY KEY, product_id bigint REFERENCES products, stars int);
		INSERT INTO reviews SELECT i, i, 1 + i % 5 FROM generate_series(1, 50) i`)
	s.run("plan", 0, "No changes")

	s.edit(key("settings: {refresh_interval: 2s}\n    aliases: [ALIAS-feed]\n    urgent: [prices, title]")...)
	s.run("status", 1, "definitions_differ")
	s.run("plan", 1, "change it in place", "in place setting refresh_interval changes")
	s.run("apply", 2, "--yes")
	before := s.versions()
	s.run("apply --yes", 0)
	s.nodes[0].AwaitHealthy(t)
	s.requireAlias("-feed", 1)
	if settings := fmt.Sprint(s.search.Do(t, "GET", "/"+s.alias+"/_settings/index.refresh_interval?flat_settings", nil)); !contains(settings, "2s") {
		t.Errorf("the settings are %s", settings)
	}
	s.requireWritten(before)

	stop := s.traffic()
	s.edit("created_at]", "created_at, cost_price]", "    embed:\n", "    embed:\n      reviews: {pluck: stars}\n")
	s.run("plan --json", 1, `"action": "backfill"`, "field cost_price is added", "public.reviews")
	s.run("apply --yes", 0, "first read from Postgres: public.products, public.reviews")
	const enriched = `SELECT e.id, doc || jsonb_build_object('cost_price', cost_price, 'reviews',
		(SELECT coalesce(jsonb_agg(stars ORDER BY id), '[]') FROM reviews WHERE product_id = p.id))
		FROM expected_products e JOIN products p ON p.id::text = e.id`
	s.requireGenerations(1)

	s.edit(otherAnalyzer...)
	s.run("plan", 1, "rebuild the analyzer of field title changes")
	s.run("apply --yes", 0)
	s.requireAlias("", 2)
	s.requireAlias("-feed", 2)
	s.run("rollback ALIAS", 0)
	s.requireAlias("", 1)
	s.requireAlias("-feed", 1)
	s.run("plan", 1, "move the alias to the generation that has this definition")
	s.run("swap ALIAS", 0)
	s.requireAlias("", 2)
	stop()
	s.requireEqual(enriched)
	s.requireGenerationEqual(1, enriched)
	s.run("retire ALIAS --yes", 0)
	s.requireGenerations(2)
	s.run("rollback ALIAS", 1, "no earlier generation")

	s.edit(", cost_price]", "]", "      reviews: {pluck: stars}\n", "", "    aliases: [ALIAS-feed]\n", "")
	s.run("apply --yes", 0, "field reviews is removed")
	s.requireEqual(testenv.ShopQuery)
	if published := testenv.Value[int](t, s.db, `SELECT count(*) FROM pg_publication_tables WHERE tablename = 'reviews'`); published != 0 {
		t.Error("a table that nothing uses is still published")
	}
	if status, _, _ := s.search.Request("GET", "/_alias/"+s.alias+"-feed", nil); status != 404 {
		t.Errorf("an alias that left the file gives %d", status)
	}
	// The index still maps the field that was removed.
	s.edit("created_at]", "created_at, {cost_price: slug}]")
	s.run("plan", 1, "rebuild field cost_price changes from double to text")
	s.edit("{cost_price: slug}", "cots_price")
	s.run("plan", 2, "waldex.yaml:", "did you mean cost_price")
}

func TestApplyAddsAndPrunesIndexes(t *testing.T) {
	s := running(t, key("aliases: [ALIAS-all]")...)
	const tags = "  ALIAS-tags: {table: tags, columns: [name], aliases: [ALIAS-all]}\n"
	s.edit("indexes:\n", "indexes:\n"+tags)
	s.run("apply --yes", 0, "ALIAS-tags: build it")
	s.search.RequireEqual(t, s.alias+"-tags", s.db, `SELECT id::text, jsonb_build_object('name', name) FROM tags`)
	if holders := s.search.Do(t, "GET", "/_alias/"+s.alias+"-all", nil); len(holders) != 2 {
		t.Errorf("the shared alias points at %v", holders)
	}

	s.edit(tags, "")
	s.run("apply --yes", 0, "--prune")
	s.search.Do(t, "GET", "/"+s.alias+"-tags", nil)
	s.run("apply --yes --prune", 0)
	if status, _, _ := s.search.Request("GET", "/"+s.alias+"-tags_v1", nil); status != 404 {
		t.Errorf("the pruned index gives %d", status)
	}
	s.requireAlias("-all", 1)
	s.db.Exec(t, `UPDATE tags SET name = name || '!'`)
	s.requireEqual(testenv.ShopQuery)
	s.nodes[0].AwaitHealthy(t)
}

func TestFailedValidationLeavesTheAlias(t *testing.T) {
	s := running(t, key("validate: [{query: {match: {title: kettle}}, min_hits: 5}]")...)
	s.edit(key("mappings: {properties: {title: {type: keyword}}}")...)
	s.run("apply --yes", 1, "search 1 under validate has 0 hits, and needs 5")
	s.requireAlias("", 1)
	s.run("status", 1, "degraded", "validation_failed")

	s.edit("{title: {type: keyword}}", "{slug: {type: integer}}")
	s.run("apply --yes", 1, "200 rejects")
	s.requireAlias("", 1)

	s.edit("{slug: {type: integer}}", "{slug: {type: keyword}}")
	s.run("apply --yes --no-swap", 0, "ready ALIAS_v4")
	s.requireAlias("", 1)
	s.search.Do(t, "PUT", "/"+s.alias+"_v4/_doc/stray?refresh=true", `{}`)
	s.run("swap ALIAS", 1, "it has 201 documents, and the stored rows give 200")
	s.run("reindex ALIAS --cancel", 0)
	s.requireGenerations(1)

	s.run("apply --yes --no-swap", 0)
	s.search.Do(t, "POST", "/"+s.alias+"_v5/_update/7?refresh=true", `{"doc": {"title": "Edited by hand"}}`)
	s.run("swap ALIAS", 1, "1 of 200 sampled documents differ")
	s.run("swap ALIAS --force", 0)
	s.requireAlias("", 5)
}

func TestTwoOperatorsGetOneJob(t *testing.T) {
	s := running(t)
	results := make(chan testenv.Result)
	for range 2 {
		go func() { results <- s.nodes[0].CLI("reindex", s.alias, "--rate", "2") }()
	}
	if refused := <-results; refused.ExitCode != 1 || !contains(refused.Stderr, "is being built or changed already") {
		t.Errorf("the first to return: %v", refused.Err())
	}
	s.awaitStatus(func(status model.Status) bool {
		return len(status.Jobs) == 1 && status.Jobs[0].Kind == "build" && status.Jobs[0].Total == products && status.Jobs[0].SecondsLeft > 0
	})
	s.db.Exec(t, `UPDATE prices SET amount = 1 WHERE product_id = 150`)
	s.requireEqual(testenv.ShopQuery)
	s.run("reindex ALIAS --cancel", 0)
	if cancelled := <-results; cancelled.ExitCode != 1 || !contains(cancelled.Stderr, "cancelled") {
		t.Errorf("the one that was cancelled: %v", cancelled.Err())
	}
	s.requireGenerations(1)
}

func TestASlowRebuildEndsWhileRowsComeFaster(t *testing.T) {
	s := running(t)
	building := func(status model.Status) bool {
		return slices.ContainsFunc(status.Jobs, func(job model.Job) bool { return job.Kind == "build" && job.Done > 0 })
	}
	s.run("reindex ALIAS --rate 50 --no-wait", 0)
	s.awaitStatus(func(status model.Status) bool { return building(status) || len(status.Jobs) == 0 })
	s.awaitStatus(func(status model.Status) bool {
		s.addProducts(40)
		return !building(status)
	})
	s.awaitStatus(func(status model.Status) bool { return status.Indexes[0].Generation == s.alias+"_v2" })
	s.requireGenerationEqual(2, testenv.ShopQuery)
}

// Else it would go through them in a flood of small log entries.
func TestARateCountsTheRowsThatGiveNoDocument(t *testing.T) {
	s := running(t, key(fmt.Sprint("where: id == ", products))...)
	began := time.Now()
	s.run("reindex ALIAS --rate 1 --no-wait", 0)
	s.awaitStatus(func(status model.Status) bool {
		done := int64(products)
		if status.Indexes[0].Generation != s.alias+"_v2" {
			done = 0
			for _, job := range status.Jobs {
				done = max(done, job.Done)
			}
		}
		if took := time.Since(began); done > 2+int64(took.Seconds()) {
			t.Fatalf("%d rows are done after %v, at one a second", done, took)
		}
		return done >= 3
	})
}

func TestReindexReadsNoTable(t *testing.T) {
	s := running(t, key("settings: {number_of_replicas: 2}")...)
	locker := s.db.Connect(t)
	_, err := locker.Exec(t.Context(), `BEGIN; LOCK products, prices, stock, tags, product_tags, sellers, categories`)
	testenv.Must(t, err)
	s.run("reindex ALIAS", 0)
	testenv.Must(t, locker.Close(t.Context()))
	s.requireAlias("", 2)
	s.requireEqual(testenv.ShopQuery)
	settings := fmt.Sprint(s.search.Do(t, "GET", "/"+s.alias+"/_settings?flat_settings", nil))
	if !contains(settings, "number_of_replicas:2") || contains(settings, "refresh_interval") {
		t.Errorf("the settings were not restored: %s", settings)
	}
}

func TestALeftoverGenerationHoldsUpNoLaterCommand(t *testing.T) {
	s := running(t)
	own := "/" + s.alias + "_v1/_alias/" + testenv.UniqueName("own")
	s.search.Do(t, "PUT", own, nil)
	s.run("reindex ALIAS", 0)
	s.run("retire ALIAS --yes", 1, "still has the alias")
	s.run("backfill ALIAS --id 1", 0)
	s.search.Do(t, "DELETE", own, nil)
	s.requireGenerations(2)
}

func TestRevertingTheFileUnderARebuildIsNoSilentSuccess(t *testing.T) {
	s := running(t)
	s.run("pause", 0)
	s.edit(otherAnalyzer...)
	s.run("apply --yes --no-wait", 0)
	s.edit(otherAnalyzer[1], otherAnalyzer[0])
	s.run("plan", 1, "ALIAS_v2 is about to take over")
	s.run("apply --yes", 1, "--cancel")
	s.run("reindex ALIAS --cancel", 0)
	s.run("plan", 0)
	s.requireGenerations(1)
}

func TestCancellingASwapKeepsThePreviousGeneration(t *testing.T) {
	s := running(t)
	s.run("reindex ALIAS", 0)
	s.run("rollback ALIAS", 0)
	s.run("pause", 0)
	s.run("swap ALIAS --no-wait", 0)
	s.run("reindex ALIAS --cancel", 0)
	s.run("resume", 0)
	s.requireGenerationEqual(2, testenv.ShopQuery)
	s.requireAlias("", 1)
}

func TestARebuildOutlastsAChangedPlan(t *testing.T) {
	s := prepare(t, "columns: [region, amount]", "columns: [region, amount]\n        order_by: [tier, region]")
	s.db.Exec(t, "CREATE TYPE tier AS ENUM ('low', 'high'); ALTER TABLE prices ADD tier tier DEFAULT 'low'")
	s.start(s.search.URL)
	s.run("reindex ALIAS --rate 50 --no-wait", 0)
	s.db.Exec(t, "ALTER TYPE tier ADD VALUE 'middle' BEFORE 'high'")
	s.nodes[0].Wait(t)
	s.awaitStatus(func(status model.Status) bool { return status.Indexes[0].Generation == s.alias+"_v2" })
	s.requireEqual(testenv.ShopQuery)
}
