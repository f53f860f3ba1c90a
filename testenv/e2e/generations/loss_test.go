package generations

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"waldex/testenv"
)

// requireCount counts through the alias of that ending.
func (s *shop) requireCount(ending string, want int) {
	s.Helper()
	s.search.Refresh(s, s.alias+ending)
	if got := fmt.Sprint(s.search.Do(s, "GET", "/"+s.alias+ending+"/_count", nil)["count"]); got != fmt.Sprint(want) {
		s.Fatalf("%s finds %s documents, not %d", s.alias+ending, got, want)
	}
}

func (s *shop) requirePlan(action string, before, after int, flags ...string) {
	s.Helper()
	result := s.nodes[0].CLI(append([]string{"plan", "--json"}, flags...)...)
	var planned struct {
		Indexes []struct {
			Action string
			Before int `json:"documents_before"`
			After  any `json:"documents_after"`
		}
	}
	err := json.Unmarshal([]byte(result.Stdout), &planned)
	if want := fmt.Sprintf("[{%s %d %d}]", action, before, after); err != nil || fmt.Sprint(planned.Indexes) != want {
		s.Fatalf("want the plan %s, got %s%s", want, result.Stdout, result.Stderr)
	}
}

func TestABackfillTakesMostDocumentsOnlyByForce(t *testing.T) {
	s := running(t)
	s.db.Exec(t, `CREATE TABLE reviews (id int PRIMARY KEY, product_id bigint REFERENCES products, stars int);
		INSERT INTO reviews SELECT i, i, 5 FROM generate_series(1, 30) i; UPDATE products SET cost_price = id`)
	applied := s.config
	for after, edits := range map[int][]string{
		0:  key(`where: status == "actve"`),
		99: key(`where: cost_price < 100`),
		30: append(key(`where: len(reviews) > 0`), "    embed:\n", "    embed:\n      reviews: {pluck: stars}\n"),
		// Only one of these is a number.
		1: key(`computed: {code: 'id == 1 ? "1" : slug'}` + "\n    mappings: {properties: {code: {type: integer}}}"),
	} {
		s.config = applied
		s.edit(edits...)
		s.requirePlan("backfill", products, after)
		s.run("apply --yes", 1, fmt.Sprintf("would go from 200 documents to %d", after), "--force")
	}
	s.requireGenerations(1)
	s.requireEqual(testenv.ShopQuery)

	s.config = applied
	s.edit(key("where: id <= 100")...)
	s.run("apply --yes", 0, "200 before, 100 after")
	s.edit("id <= 100", "id <= 10")
	s.run("apply --yes --force", 0, "needs --force")
	s.requireCount("", 10)
}

func TestANewGenerationTakesMostDocumentsOnlyByForce(t *testing.T) {
	s := running(t)
	s.edit(key("where: id <= 10")...)
	s.requirePlan("rebuild", products, 10, "--no-swap")
	s.run("apply --yes --no-swap", 0, "--no-swap needs a new generation")
	s.run("swap ALIAS", 1, "it has 10 documents where ALIAS_v1 has 200")
	s.requireCount("", products)

	s.edit(key("validate: [{query: {match_all: {}}, min_hits: 20}]")...)
	s.run("apply --yes --force", 1, "validate needs a new generation", "has 10 hits, and needs 20")
	s.edit("id <= 10", "id <= 20")
	s.run("apply --yes", 1, "it has 20 documents where ALIAS_v1 has 200")
	s.requireCount("", products)
	s.run("apply --yes --force", 0)
	s.requireCount("", 20)

	s.edit(key("id: status")...)
	s.requirePlan("rebuild", 20, 1)
}

func TestAQueryLosesMostDocumentsOnlyByForce(t *testing.T) {
	s := prepare(t)
	s.config = s.config[:strings.Index(s.config, "    columns:")]
	s.edit(key(`query: SELECT id, status FROM products WHERE id = ANY($1) AND shown(id)
    refresh: never
    tenant: {column: status, alias: "ALIAS-{tenant}"}`)...)
	s.db.Exec(t, `CREATE TABLE unwatched AS SELECT 1 AS low, 200 AS high;
		CREATE FUNCTION public.shown(id bigint) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT id BETWEEN low AND high FROM public.unwatched); END';
		UPDATE products SET status = 'small' WHERE id <= 10`)
	s.start(s.search.URL)
	s.edit("AND shown(id)", "AND id <= 40")
	s.requirePlan("backfill", products, 40)
	s.run("apply --yes", 1, "would go from 200 documents to 40")

	s.db.Exec(t, `UPDATE unwatched SET low = 9, high = 30`)
	s.run("reindex ALIAS --tenant small", 1, "it has 2 of the tenant's documents where ALIAS_v1 has 10")
	s.run("reindex ALIAS", 1, "it has 22 documents where ALIAS_v1 has 200")
	s.requireCount("-small", 10)
	s.run("reindex ALIAS --force", 0)
	s.requireCount("", 22)
}

func TestReplacingALargerIndexNeedsForce(t *testing.T) {
	s := prepare(t, key("where: id <= 2")...)
	for id := range 5 {
		s.search.Do(t, "PUT", fmt.Sprintf("/%s/_doc/%d", s.alias, id), `{}`)
	}
	s.requireCount("", 5)
	s.start(s.search.URL)
	s.run("swap ALIAS --replace --yes", 1, "would go from 5 documents to 2")
	s.requireCount("", 5)
	s.run("swap ALIAS --replace --yes --force", 0)
	s.requireCount("", 2)
}

// ask runs a command on a terminal up to its question. The function says yes, and gives all that follows.
func (s *shop) ask(args ...string) (agree func() string) {
	binary, err := testenv.Binary()
	testenv.Must(s, err)
	prepared := s.nodes[0].Command(args...)
	command := exec.CommandContext(s.Context(), binary, prepared.Args...)
	command.Dir, command.Env = prepared.Dir, append(os.Environ(), prepared.Env...)
	terminal, err := pty.Start(command)
	testenv.Must(s, err)
	giveUp := time.AfterFunc(3*testenv.Patience, func() { _ = command.Process.Kill() })
	screen := bufio.NewReader(terminal)
	for shown := ""; !strings.HasSuffix(shown, "[y/N]"); {
		part, err := screen.ReadString(']')
		if shown += part; err != nil {
			s.Fatalf("no question was asked: %s", shown)
		}
	}
	return func() string {
		defer giveUp.Stop()
		defer terminal.Close()
		_, err := terminal.WriteString("y\n")
		testenv.Must(s, err)
		rest, _ := io.ReadAll(screen) // a terminal ends with an error, not with EOF
		_ = command.Wait()            // the text tells how it went
		return strings.Join(strings.Fields(string(rest)), " ")
	}
}

func TestACommandDoesWhatItAskedAboutOrNothing(t *testing.T) {
	const shown, unseen = "  ALIAS-shown: {table: tags, columns: [name]}\n", "  ALIAS-unseen: {table: tags, columns: [name]}\n"
	s := running(t, "indexes:\n", "indexes:\n"+shown)
	s.edit(shown, "")
	agree := s.ask("apply", "--prune")
	s.edit("indexes:\n", "indexes:\n"+unseen)
	s.run("apply --yes", 0)
	if outcome := agree(); !strings.Contains(outcome, "nothing was done") {
		t.Fatalf("apply: %s", outcome)
	}
	s.requireCount("-shown", 500)
	s.requireCount("-unseen", 500)

	s.run("reindex ALIAS", 0)
	agree = s.ask("retire", s.alias)
	s.run("rollback ALIAS", 0)
	if outcome := agree(); !strings.Contains(outcome, "nothing was done") {
		t.Fatalf("retire: %s", outcome)
	}
	s.requireGenerations(1, 2)
	s.ask("retire", s.alias)()
	s.requireGenerations(1)
}
