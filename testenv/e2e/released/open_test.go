package released

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"waldex/internal/api"
	"waldex/internal/model"
	"waldex/raftstate"
	"waldex/testenv"
)

func TestEveryFormatOpensWholeAndGoesOn(t *testing.T) {
	for format := 1; format <= raftstate.Format; format++ {
		r := releaseOf(format)
		t.Run(string(r), r.opensWholeAndGoesOn)
	}
}

func (r release) opensWholeAndGoesOn(t *testing.T) {
	db, search := r.continuingDatabase(t, "written.sql", "in-store.sql", "in-log.sql"), emptySearch(t)
	node := r.restoreNode(t, db.URL, r.restoreIndexes(t, search))
	requireEqual := func() {
		t.Helper()
		search.RequireEqual(t, books, db, "TABLE expected_books")
		search.RequireEqual(t, authors, db, "TABLE expected_authors")
	}
	untouched := func() map[string]any {
		document := search.Documents(t, books)["11"]
		delete(document, "_waldex") // an upgrade writes what expressions give again
		return document
	}
	recorded := untouched()

	testenv.Must(t, node.Start())
	requireUnfinishedWork(t, node)
	succeed(t, node, "plan") // which exits 1 unless the stored definitions mean what the file does

	succeed(t, node, "resume")
	node.Wait(t)
	requireGenerations(t, node, "released_authors_v1 previous", "released_authors_v2 main", "released_books_v1 previous", "released_books_v2 main")
	requireEqual()
	if now := untouched(); recorded == nil || fmt.Sprint(now) != fmt.Sprint(recorded) {
		t.Errorf("a document that nothing changed went from %v to %v", recorded, now)
	}

	// The stored join indexes find a change's documents, and a reject goes with its cause.
	db.Exec(t, `UPDATE tags SET name = 'atlas' WHERE id = 3; UPDATE books SET author_id = 9, shelf = '3' WHERE id = 3`)
	node.Wait(t)
	requireEqual()
	succeed(t, node, "rollback", books)
	requireEqual()

	// A new generation takes every stored row, and only an index that is known as ours is deleted.
	succeed(t, node, "reindex", books)
	requireEqual()
	succeed(t, node, "retire", books, "--yes")
	left := slices.Sorted(maps.Keys(search.Do(t, "GET", "/"+books+"_v*", nil)))
	if !slices.Equal(left, []string{books + "_v3"}) {
		t.Errorf("the indexes left are %v", left)
	}
	node.AwaitHealthy(t)
	requireNoLoad(t, node)
}

// requireUnfinishedWork wants the state that a recording ends in.
func requireUnfinishedWork(t *testing.T, node *testenv.Node) {
	t.Helper()
	status := requireGenerations(t, node, "released_authors_v1 main", "released_authors_v2 next", "released_books_v1 previous", "released_books_v2 main")
	for _, index := range status.Indexes {
		if index.State != model.Paused || index.Pending == 0 {
			t.Fatalf("%s is %s with %d pending, and should be paused with some", index.Name, index.State, index.Pending)
		}
	}
	if jobs := status.Jobs; len(jobs) != 1 || !strings.Contains(jobs[0].Subject, authors) || jobs[0].Done == 0 || jobs[0].Done >= jobs[0].Total {
		t.Fatalf("the jobs are %+v, and should be a half-done build", jobs)
	}
	var listed api.RejectsReply
	testenv.Must(t, json.Unmarshal([]byte(succeed(t, node, "rejects", "list", books, "--json")), &listed))
	if rejects := listed.Indexes[0].Rejects; len(rejects) != 1 || rejects[0].ID != "3" || !strings.Contains(rejects[0].Reason, "shelf") {
		t.Fatalf("the rejects are %+v, and should be book 3, for its shelf", rejects)
	}
}

func requireGenerations(t *testing.T, node *testenv.Node, want ...string) model.Status {
	t.Helper()
	status, err := node.AwaitStatus(func(s model.Status) bool {
		var found []string
		for _, index := range s.Indexes {
			for _, g := range index.Generations {
				found = append(found, g.Name+" "+g.Role)
			}
		}
		slices.Sort(found)
		return s.Leader != "" && slices.Equal(found, want)
	})
	testenv.Must(t, err)
	return status
}

// requireNoLoad shows that the rows came from the store: reading a table again would hide their loss.
func requireNoLoad(t *testing.T, node *testenv.Node) {
	response, err := http.Get("http://" + node.HTTP + "/metrics")
	testenv.Must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	rows := regexp.MustCompile(`(?m)^waldex_rows_total.* [1-9].*`).FindAllString(string(metrics), -1)
	if len(rows) != 1 || !strings.Contains(rows[0], `via="stream"`) {
		t.Errorf("rows should have come by the stream alone: %v", rows)
	}
}
