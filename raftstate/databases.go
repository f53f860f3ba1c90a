package raftstate

import (
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// Tenants' databases share one version, that of their server's Source. It has no slot. Its position
// is the greatest that any of them has shown, or two more than before if that is greater: streams
// overtake each other, and each commit must raise the version. So it never goes back when a
// database is dropped, renamed, made again or restored, and it stays near the server's own.

// tickServer follows a commit of a source, if that is a tenant's database.
func (a *application) tickServer(name string) {
	if server := model.VersionSource(name); server != name && a.Sources[server] != nil {
		last := Source{Commit: a.Sources[name].Commit} // without its Clock, which a resync does not set back
		a.tick(a.Sources[server], last.Commit.End, last.now())
	}
}

// tick leaves out a version, at which a rejected or moved document's old copy can be removed.
func (a *application) tick(s *Source, position model.LSN, now model.Moment) {
	s.Commit.End, s.Clock = max(s.Commit.End+2, position), max(s.Clock, now)
	s.Position, s.LastVector = s.Commit.End, a.Vectors.Last
}

// versionSources lists the sources whose positions make the versions of a plan's documents.
func versionSources(p *plan.Index) []string {
	sources := p.Sources()
	for i, name := range sources {
		sources[i] = model.VersionSource(name)
	}
	return sources
}

// addServers gives a generation's servers their records, which no table does.
func (a *application) addServers(g *Generation) {
	for _, name := range g.Sources {
		if model.IsServer(name) && a.Sources[name] == nil {
			a.Sources[name] = &Source{}
		}
	}
}

// Tick is a server's fence. It raises the version with no database, so that the
// documents of the last one can be deleted too.
type Tick struct {
	Source string `json:"source"`
	// Clock is the time on the server, if that is known.
	Clock model.Moment `json:"clock,omitempty"`
}

func (c *Tick) apply(a *application) error {
	server := a.Sources[c.Source]
	if server == nil {
		return ErrStale
	}
	a.tick(server, 0, c.Clock)
	return nil
}

// LetGo keeps every leader out of a tenant's database for a time.
type LetGo struct {
	Source string        `json:"source"`
	For    time.Duration `json:"for"`
}

func (c *LetGo) apply(a *application) error {
	source := a.Sources[c.Source]
	if source == nil {
		return ErrStale
	}
	source.LetGoUntil = a.now.Add(c.For)
	return nil
}
