package main

import (
	"os"
	"regexp"
	"testing"

	"waldex/testenv"
)

// quickStartShell comes before the README's lines. $0 is the binary under test, which stands in for make's, and the
// node gets a free port and ends with the script.
const quickStartShell = `set -e
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
make() { test "$*" = build; }
waldex() { if [ "$1" = run ]; then exec timeout 4m "$0" "$@" --http "$FREE_ADDRESS"; else "$0" "$@"; fi; }
`

func TestQuickStartInTheREADME(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	testenv.Must(t, err)
	block := regexp.MustCompile("(?s)## On your own database\n.*?```sh\n(.*?)```").FindSubmatch(readme)
	if block == nil {
		t.Fatal("the README has no commands under On your own database")
	}
	db, search := testenv.Shop(t, 20), testenv.SharedOpenSearch(t)
	// The table gives the index its name, which must be this test's alone.
	name := search.IndexName(t, "products")
	db.Exec(t, "ALTER TABLE products RENAME TO "+name)
	script := string(block[1])
	for pattern, ours := range map[string]string{
		`DATABASE_URL=\S+`: "DATABASE_URL='" + db.URL + "'", `OPENSEARCH_URL=\S+`: testenv.Engine().Words("{ENGINE}_URL=") + search.URL,
		`init products`: "init " + name + " --engine " + string(testenv.Engine()),
	} {
		theirs := regexp.MustCompile(pattern)
		if !theirs.MatchString(script) {
			t.Fatalf("no %s in:\n%s", pattern, script)
		}
		script = theirs.ReplaceAllLiteralString(script, ours)
	}
	result := testenv.Command{
		Prefix: []string{"bash", "-c", quickStartShell + script}, Dir: t.TempDir(),
		Env: []string{"WALDEX_CONFIG=", "FREE_ADDRESS=" + testenv.FreeAddress(t)},
	}.Run()
	expect(t, result, 0, "equals Postgres: 20 documents checked")
}
