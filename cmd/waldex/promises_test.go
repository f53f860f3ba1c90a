package main

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"waldex/internal/config"
	"waldex/testenv"
)

var update = flag.Bool("update", false, "add new names to "+promisesFile+"; none is ever removed")

const promisesFile = "testdata/promises.txt"

// Scripts, dashboards and programs are written against these names, so one that was released stays.
func TestPromisedNamesStay(t *testing.T) {
	code := loadCode(t)
	present := sortedSet(slices.Concat(
		commandNames(), prefixed("config ", config.Keys()), problemCodes(t), metricNames(t), webhookFields(t),
		code.outputFields(), code.routes(), code.calls(), code.notificationFields(), code.storedFields(),
	))
	list, err := os.ReadFile(promisesFile)
	if !errors.Is(err, fs.ErrNotExist) {
		testenv.Must(t, err)
	}
	promised := strings.FieldsFunc(string(list), func(r rune) bool { return r == '\n' })

	if gone := without(promised, present); len(gone) > 0 {
		t.Errorf("These were promised and are gone. Keep them working, beside any new name:\n%s", strings.Join(gone, "\n"))
	}
	added := without(present, promised)
	for _, name := range added {
		for format := range releasedCommands {
			if strings.HasPrefix(name, storedPrefix(format)) {
				t.Fatalf("%s: members of that release cannot read this. Store it in a new field, with a tag for the next format", name)
			}
		}
	}
	if len(added) > 0 && *update {
		testenv.Must(t, os.WriteFile(promisesFile, []byte(strings.Join(sortedSet(append(promised, added...)), "\n")+"\n"), 0o644))
	} else if len(added) > 0 {
		t.Errorf("These are new. To promise them for good, run `go test ./cmd/waldex -run Promised -update`:\n%s", strings.Join(added, "\n"))
	}
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func prefixed(prefix string, names []string) (lines []string) {
	for _, name := range names {
		lines = append(lines, prefix+name)
	}
	return lines
}

func allCommands() []*cobra.Command {
	commands := []*cobra.Command{new(options).rootCommand()}
	for i := 0; i < len(commands); i++ {
		commands = append(commands, commands[i].Commands()...)
	}
	return commands
}

func commandNames() (names []string) {
	for _, cmd := range allCommands() {
		names = append(names, "command "+cmd.CommandPath())
		names = append(names, prefixed("command "+cmd.CommandPath()+" ", cmd.ValidArgs)...)
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if names = append(names, "flag "+cmd.CommandPath()+" --"+flag.Name); flag.Shorthand != "" {
				names = append(names, "flag "+cmd.CommandPath()+" -"+flag.Shorthand)
			}
		})
	}
	return names
}

// problemCodes reads the page that a test in internal/model holds equal to the code.
func problemCodes(t *testing.T) (codes []string) {
	page, err := os.ReadFile("../../docs/problems.md")
	testenv.Must(t, err)
	for _, cell := range regexp.MustCompile("(?m)^\\| `[^|]+").FindAllString(string(page), -1) {
		codes = append(codes, regexp.MustCompile("[a-z_]+").FindAllString(cell, -1)...)
	}
	return prefixed("problem ", codes)
}
