package check

import (
	"fmt"
	"strings"
	"testing"

	"waldex/internal/config"
	"waldex/testenv"
)

// secretive needs variables and files that no test has.
const secretive = `source: {url: "${NO_DATABASE}"}
sources:
  b: {url: "${NO_OTHER_DATABASE}"}
  c: {url: "postgres://app:${NO_PASSWORD}@db.example:${NO_PORT}/shop"}
  d: {url: "postgres://app@db.example/d?sslmode=verify-full&sslrootcert=/absent/ca.pem"}
opensearch: {url: ["${NO_SEARCH}"], username: waldex, tls: {ca: /absent/ca.pem}}
targets:
  old: {opensearch: {url: "https://search.example", username: waldex, password_file: /absent/password}}
  new: {elasticsearch: {cloud_id: "${NO_CLOUD}", api_key: "${EMPTY_KEY}"}}
  feed: {webhook: {url: "${NO_HOOK}", secret: "${NO_SECRET}"}}
node: {name: "${NO_NAME}"}
cluster: {members: {a: "a.example:7300"}, tls: /absent}
indexes:
  products:
    table: products
    columns: [id]
    where: lower(status) == "active" && at < now() - duration("1h") && any(tags, .name == "a")
`

func TestOfflineOnAPartOfAFile(t *testing.T) {
	for text, want := range map[string]string{
		"source: {url: host=a}\nopensearch: {url: http://a}":       "the file has none",
		"indexes:\n  a: {table: a, columns: all, to: Feed}":        "waldex.yaml:2: Feed cannot name a target",
		"indexes:\n  a: {table: a, columns: all, source: ''}":      "waldex.yaml:2: index a: source is empty",
		"indexes:\n  a: {table: a, columns: all, source: 'my db'}": "waldex.yaml:2: a source's name",
	} {
		file, err := config.Read("waldex.yaml", strings.NewReader(text))
		testenv.Must(t, err)
		if report := Offline(file); !strings.Contains(fmt.Sprint(report.Checks, report.Failures), want) {
			t.Errorf("%q gives %+v, want %q", text, report, want)
		}
	}
}

func TestOfflineNeedsNoSecretAndFindsMistakes(t *testing.T) {
	t.Setenv("EMPTY_KEY", "")
	for _, c := range []struct{ right, wrong, want string }{
		{"", "", ""},
		{"lower(", "lowr(", `unknown function "lowr"; did you mean "lower"`},
		{"columns: [id]", "columns: [id]\n    to: fed", "did you mean feed"},
		{"https://search.example", "search.example", "url must look like"},
		{`, secret: "${NO_SECRET}"`, "", "needs a secret"},
		{"a.example:7300", "a.example", "needs the host:port"},
		{"${NO_NAME}", "${NO NAME}", "neither ${NAME}"},
	} {
		file, err := config.Read("waldex.yaml", strings.NewReader(strings.Replace(secretive, c.right, c.wrong, 1)))
		testenv.Must(t, err)
		report := Offline(file)
		if report.OK != (c.want == "") || !strings.Contains(fmt.Sprint(report.Failures), c.want) {
			t.Errorf("%q gives %+v, want %q", c.wrong, report.Failures, c.want)
		}
		if !strings.Contains(fmt.Sprint(report.Checks), "$NO_DATABASE skipped") {
			t.Errorf("the variable is not listed in %v", report.Checks)
		}
	}
}
