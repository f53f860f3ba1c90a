package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// maxIdentifier is the most bytes that Postgres keeps of a name.
const maxIdentifier = 63

var (
	plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
	notInSlot = regexp.MustCompile(`[^a-z0-9_]`)
)

const plainNameRule = "up to 63 letters, digits, dots, _ and -, starting with a letter or a digit"

// Sources gives every database: the one under source first, then those under sources.
func (c *Config) Sources() ([]Source, error) {
	top := c.top()
	var sources []Source
	slots := map[string]string{}
	for _, f := range top.sources() {
		source := Source{Name: f.name, URL: f.get("url").required(), ReplicaURL: f.get("replica_url").text()}
		server := f.get("url").connection(source.URL)
		if source.ReplicaURL != "" {
			f.get("replica_url").connection(source.ReplicaURL)
		}
		source.Slot = cmp.Or(f.get("slot").text(), defaultSlot(cmp.Or(server.Database, server.User)))
		if len(source.Slot) > maxIdentifier || notInSlot.MatchString(source.Slot) {
			f.get("slot").failf("slot may have up to %d lower-case letters, digits and _", maxIdentifier)
		}
		source.Publication = cmp.Or(f.get("publication").text(), source.Slot)
		if len(source.Publication) > maxIdentifier {
			f.get("publication").failf("publication may have up to %d bytes", maxIdentifier)
		}
		slot := fmt.Sprint(server.Host, " ", server.Port, " ", source.Slot)
		if other, taken := slots[slot]; taken {
			f.get("slot").failf("%s has the slot %s on the same server; give each source its own slot", other, source.Slot)
		}
		slots[slot] = f.path
		sources = append(sources, source)
	}
	return result(sources, top)
}

// sources lists the sections that describe databases, expanding nothing.
func (f field) sources() []field {
	var sections []field
	if main := f.get(model.DefaultSource); main.given() {
		sections = append(sections, main)
	}
	for _, other := range f.get("sources").named("source") {
		if other.name == model.DefaultSource {
			other.failf("the name %s belongs to the database under the source key; choose another", other.name)
		}
		if !plainName.MatchString(other.name) {
			other.failf("a source's name has %s", plainNameRule)
		}
		sections = append(sections, other)
	}
	if len(sections) == 0 {
		f.failf("source is required, with the url of the database")
	}
	return sections
}

// connection does not pass on the parser's error, which may quote the password.
func (f field) connection(url string) *pgconn.Config {
	server, err := pgconn.ParseConfig(url)
	if err == nil {
		return server
	}
	if file, ok := errors.AsType[*fs.PathError](err); f.unknowable() || ok && f.offline() {
		return &pgconn.Config{Host: url} // no other source's server
	} else if ok {
		f.failf("%s names the file %s: %v", f.name, plan.Show(file.Path), file.Err)
	}
	f.failf("%s is not a valid connection string; write postgres://user:password@host:5432/database, with punctuation "+
		"in the password percent-encoded, or host=... dbname=..., and check options such as sslmode", f.name)
	return &pgconn.Config{}
}

func defaultSlot(database string) string {
	slot := "waldex_" + notInSlot.ReplaceAllString(strings.ToLower(database), "_")
	return slot[:min(len(slot), maxIdentifier)]
}
