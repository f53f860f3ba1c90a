package rows

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTranscripts(t *testing.T) {
	t.Parallel()
	runTranscripts(t, "testdata")
}

func runTranscripts(t *testing.T, dir string) {
	files, _ := filepath.Glob(filepath.Join(dir, "*.txt"))
	if len(files) == 0 {
		t.Fatalf("%s has no transcripts", dir)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(file)
			testenv.Must(t, err)
			play(t, file, sections(string(text)))
		})
	}
}

type section struct {
	line                  int
	verb, arguments, body string
}

var heading = regexp.MustCompile(`^-- (\w+) ?(.*) --$`)

func sections(text string) (all []section) {
	for i, line := range strings.Split(text, "\n") {
		if parts := heading.FindStringSubmatch(line); parts != nil {
			all = append(all, section{line: i + 1, verb: parts[1], arguments: parts[2]})
		} else if all != nil {
			all[len(all)-1].body += line + "\n"
		}
	}
	return all
}

func (s section) lines() []string {
	return strings.FieldsFunc(s.body, func(r rune) bool { return r == '\n' })
}

func play(t *testing.T, file string, all []section) {
	var db *testenv.DB
	if first := all[0]; first.verb == "server" {
		if strings.Contains(first.arguments, "postgis") {
			testenv.OnFullEngine(t) // for geo_shape
		}
		db, all = testenv.NewPostgres(t, serverOptions(first.arguments)).Database(t), all[1:]
	} else {
		db = testenv.Database(t)
	}
	w := newWorld(t, db)
	for _, s := range all {
		if s.verb == "since" {
			version, err := strconv.Atoi(s.arguments)
			testenv.Must(t, err)
			if db.Server.Major < version {
				return
			}
			continue
		}
		t.Logf("%s:%d: %s %s", file, s.line, s.verb, s.arguments)
		w.do(s)
	}
}

func serverOptions(arguments string) (options testenv.PostgresOptions) {
	for word := range strings.FieldsSeq(arguments) {
		switch version, err := strconv.Atoi(word); {
		case err == nil:
			options.Version = version
		case word == "postgis":
			options.PostGIS = true
		case strings.HasPrefix(word, "--"):
			options.InitdbArgs = append(options.InitdbArgs, word)
		case strings.Contains(word, "."):
			options.Locales = append(options.Locales, word)
		default:
			options.Encoding = word
		}
	}
	return options
}

func (w *world) do(s section) {
	switch s.verb {
	case "sql":
		w.exec(s.body)
	case "role":
		w.connectAsRole()
	case "indexes":
		w.define(s.body)
	case "expect":
		w.expect(s.arguments, s.body)
	case "refused":
		w.requireRefused(s.lines())
	case "start":
		w.start()
	case "stop":
		w.node.Terminate()
	case "change":
		w.change(s.body)
	case "streamed":
		w.changeWithoutLoad(s.body)
	case "ignored":
		w.changeWithoutWrite(s.body)
	case "costs":
		w.changeAtCost(s.arguments, s.body)
	case "noticed":
		w.exec(s.body)
		w.awaitEqual("")
	case "halted":
		index, code, _ := strings.Cut(s.arguments, " ")
		w.requireHalted(index, code, s.lines())
	case "fix":
		w.change(w.fix)
	case "rejects":
		w.requireRejects(s.arguments, s.lines())
	case "agreed":
		w.requireAgreement()
	case "explained":
		index, id, _ := strings.Cut(s.arguments, " ")
		w.requireExplained(index, id, s.lines())
	case "repaired":
		index, id, _ := strings.Cut(s.arguments, " ")
		w.requireRepaired(index, id)
	case "finds":
		words := strings.Fields(s.arguments)
		w.requireFound(words[0], s.body, words[1:])
	case "hold":
		w.hold()
	case "release":
		w.release()
	case "problem":
		w.awaitProblem(s.arguments, "")
	case "logged":
		w.requireWords(w.node.Log(w.t), s.lines())
	case "waldex":
		testenv.Must(w.t, w.node.CLI(strings.Fields(s.arguments)...).Err())
	default:
		w.t.Fatalf("there is no verb %q", s.verb)
	}
}
