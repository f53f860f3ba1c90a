package main

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestDemoTellsItsStoryAndHowToConnect(t *testing.T) {
	var out strings.Builder
	search := testenv.SharedOpenSearch(t)
	d := &demo{out: &out, db: testenv.Database(t), search: search, alias: search.IndexName(t, "demo")}
	t.Cleanup(func() {
		t.Log(out.String())
		if d.cluster != nil {
			d.cluster.Close()
		}
	})
	testenv.Must(t, d.show())
	story := `(?s)Found "Folding kettle \d+", sold by "Seller \d+".*seller +\{[^\n]*"Copper & Steam".*Node [abc] took over.*equal the SQL join.*follower`
	if !regexp.MustCompile(story).MatchString(out.String()) {
		t.Errorf("the output does not match %s", story)
	}

	testenv.Must(t, d.explainConnecting())
	for line, want := range map[string]string{`.*/psql .*`: "Copper & Steam Ltd", `.* status --data-dir .*`: "follower"} {
		command := exec.Command("sh", "-c", regexp.MustCompile(line).FindString(out.String()))
		command.Stdin = strings.NewReader("SELECT name FROM sellers WHERE name NOT LIKE 'Seller %'")
		if output, err := command.CombinedOutput(); !strings.Contains(string(output), want) {
			t.Errorf("%s: %v\n%s", command, err, output)
		}
	}
}
