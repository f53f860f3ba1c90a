package rows

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"waldex/internal/model"
	"waldex/testenv"
)

func (w *world) requireEqual() {
	if len(w.queries) == 0 {
		w.t.Fatal("nothing is expected of any index")
	}
	w.node.Wait(w.t)
	for alias, query := range w.queries {
		w.search.RequireEqual(w.t, alias, w.db, query)
		w.lastEqual[alias] = w.contents(alias)
	}
}

// awaitEqual does not prompt the node, so that it must find any change by itself.
func (w *world) awaitEqual(except string) {
	for alias, query := range w.queries {
		if alias != except {
			testenv.Eventually(w.t, func() error {
				w.search.Refresh(w.t, alias)
				return w.search.Compare(alias, w.db, query)
			})
			w.lastEqual[alias] = w.contents(alias)
		}
	}
}

func (w *world) contents(alias string) map[string]map[string]any {
	documents := w.search.Documents(w.t, alias)
	for _, document := range documents {
		delete(document, "_waldex")
	}
	return documents
}

func (w *world) changeWithoutLoad(sql string) {
	loads := func() int { return strings.Count(w.node.Log(w.t), "reading a table again") }
	before := loads()
	w.change(sql)
	if loads() != before {
		w.t.Fatal("a table was read again")
	}
}

func (w *world) changeWithoutWrite(sql string) {
	before := w.writes()
	w.changeWithoutLoad(sql)
	if after := w.writes(); after != before || before == 0 {
		w.t.Fatalf("OpenSearch counts %d writes after %d", after, before)
	}
}

func (w *world) writes() int {
	var stats struct {
		All struct {
			Primaries struct {
				Indexing struct {
					Indexed int `json:"index_total"`
				}
			}
		} `json:"_all"`
	}
	testenv.Must(w.t, w.search.Call("GET", "/"+w.prefix+"*/_stats/indexing", nil, &stats))
	return stats.All.Primaries.Indexing.Indexed
}

// requireWords lets the text be wrapped anywhere.
func (w *world) requireWords(text string, phrases []string) {
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), strings.ReplaceAll(phrase, "$role", w.role())) {
			w.t.Fatalf("%q is not in:\n%s", phrase, text)
		}
	}
}

func (w *world) requireRefused(phrases []string) {
	const footprint = `SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()) + count(*) FROM pg_publication`
	for _, call := range [][]string{{"check"}, {"run", "--node", w.node.Name, "--http", w.node.HTTP}} {
		result := w.node.CLI(call...)
		if result.ExitCode < 1 {
			w.t.Fatalf("%s was not refused: %+v", call[0], result)
		}
		w.requireWords(result.Stdout+result.Stderr, phrases)
	}
	if left := testenv.Value[int](w.t, w.db, footprint); left > 0 {
		w.t.Fatalf("the database has %d slots and publications", left)
	}
}

func (w *world) awaitProblem(code, naming string) (model.Status, model.Problem) {
	matches := func(p model.Problem) bool { return p.Code == code && strings.Contains(p.Message, naming) }
	status, err := w.node.AwaitStatus(func(s model.Status) bool { return slices.ContainsFunc(s.Problems, matches) })
	testenv.Must(w.t, err)
	return status, status.Problems[slices.IndexFunc(status.Problems, matches)]
}

func (w *world) requireHalted(index, code string, phrases []string) {
	alias := w.prefix + index
	if result := w.node.CLI("wait", "--timeout", "1m"); result.ExitCode != 1 || !strings.Contains(result.Stderr, alias) {
		w.t.Fatalf("wait does not fail naming the index: %+v", result)
	}
	status, problem := w.awaitProblem(code, alias)
	w.requireWords(problem.Error(), phrases)
	w.fix = problem.Fix
	for _, index := range status.Indexes {
		if (index.State == model.Halted) != (index.Name == alias) || status.Health != model.Stalled {
			w.t.Fatalf("the status is %+v", status)
		}
	}

	written := testenv.Value[string](w.t, w.db, "SELECT pg_logical_emit_message(true, 'waldex', '')::text")
	testenv.Eventually(w.t, func() error {
		const behind = "SELECT confirmed_flush_lsn < $1::text::pg_lsn FROM pg_replication_slots WHERE database = current_database()"
		if testenv.Value[bool](w.t, w.db, behind, written) {
			return fmt.Errorf("the slot has not passed %s", written)
		}
		return nil
	})
	w.awaitEqual(alias)
	w.search.Refresh(w.t, alias)
	if now := w.contents(alias); !reflect.DeepEqual(now, w.lastEqual[alias]) {
		w.t.Fatalf("the halted index went from %v to %v", w.lastEqual[alias], now)
	}
}

func (w *world) requireRejects(index string, lines []string) {
	w.node.Wait(w.t)
	result := w.node.CLI("rejects", "list", w.prefix+index, "--json")
	testenv.Must(w.t, result.Err())
	var reply struct {
		Indexes []struct{ Rejects []model.Reject }
	}
	testenv.Must(w.t, json.Unmarshal([]byte(result.Stdout), &reply))
	reasons := map[string]string{}
	for _, reject := range reply.Indexes[0].Rejects {
		reasons[string(reject.ID)] = reject.Reason
	}
	if len(reasons) != len(lines) {
		w.t.Fatalf("want %d rejects, got %s", len(lines), result.Stdout)
	}
	for _, line := range lines {
		if id, words, _ := strings.Cut(line, ": "); !strings.Contains(reasons[id], words) {
			w.t.Fatalf("want the reject %s, got %s", line, result.Stdout)
		}
	}
}

// changeAtCost takes the most rows that may be read and documents that may be built, and then a title.
func (w *world) changeAtCost(limits, sql string) {
	var mostRows, mostDocuments float64
	_, err := fmt.Sscan(limits, &mostRows, &mostDocuments)
	testenv.Must(w.t, err)
	rowsBefore, documentsBefore, err := w.node.Work()
	testenv.Must(w.t, err)
	w.changeWithoutLoad(sql)
	rows, documents, err := w.node.Work()
	testenv.Must(w.t, err)
	if rows-rowsBefore > mostRows || documents-documentsBefore > mostDocuments {
		w.t.Fatalf("%v rows were read, and %v documents built", rows-rowsBefore, documents-documentsBefore)
	}
}
