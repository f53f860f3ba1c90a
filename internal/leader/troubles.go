package leader

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// trouble names something that can be held up, and says how to put it when the
// error does not.
type trouble struct {
	// subject starts the message, such as "source pricing".
	subject string
	code    string
	fix     string
	health  model.Health

	// At most one of these says whose work is held up. With none, it may be anyone's.
	generation model.GenerationID
	table      model.TableID
	source     string
}

// of makes the trouble a generation's own, so that it neither hides nor ends another's.
func (at trouble) of(g *raftstate.Generation) trouble {
	at.generation = g.ID
	return at
}

// concerns reports whether the trouble holds up a generation.
func (at trouble) concerns(g *raftstate.Generation) bool {
	switch {
	case at.generation != 0:
		return at.generation == g.ID
	case at.table != model.TableID{}:
		return slices.ContainsFunc(g.Plan.Edges, func(edge plan.Edge) bool { return edge.Table == at.table })
	case at.source != "":
		return slices.Contains(g.Sources, at.source)
	}
	return true
}

func sourceTrouble(name string) trouble {
	return trouble{
		source: name, subject: sourceSubject(name), code: "source_unreachable", health: model.Stalled,
		fix: "Check that Postgres is up and that this machine can reach it. waldex keeps trying, and the slot keeps the changes.",
	}
}

func sourceSubject(name string) string {
	if name == model.DefaultSource {
		return "Postgres"
	}
	return "source " + name
}

// troubles is what the loops are held up by at the moment.
type troubles struct {
	logger *slog.Logger
	mutex  sync.Mutex
	now    map[trouble]report
}

type report struct {
	model.Problem
	at     trouble
	health model.Health
	// blocking is when the attempt began that found that an operator is needed.
	blocking time.Time
}

func newTroubles(logger *slog.Logger) *troubles {
	return &troubles{logger: logger, now: map[trouble]report{}}
}

// fail records the error of an attempt.
func (t *troubles) fail(at trouble, began time.Time, err error) {
	r := report{Problem: model.Problem{Code: at.code, Message: err.Error(), Fix: at.fix}, health: at.health}
	if problem, ok := errors.AsType[*model.Problem](err); ok {
		r.Problem = *problem
		if at.health == model.Stalled {
			r.blocking = began
		}
	}
	t.set(at, r)
}

// waiting gives a function to report what a step waits for.
func (t *troubles) waiting(at trouble) func(what string) {
	return func(what string) {
		t.set(at, report{Problem: model.Problem{Code: at.code, Message: "waiting for " + what, Fix: at.fix}, health: at.health})
	}
}

func (t *troubles) set(at trouble, r report) {
	r.at = at
	r.Message = at.subject + ": " + strings.TrimPrefix(r.Message, at.subject+": ")
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if earlier, had := t.now[at]; !had || earlier.Code != r.Code {
		t.logger.Warn(r.Message, "code", r.Code, "fix", r.Fix)
	}
	t.now[at] = r
}

func (t *troubles) clear(at trouble) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if r, had := t.now[at]; had {
		t.logger.Info(at.subject+": no longer held up", "code", r.Code)
		delete(t.now, at)
	}
}

// diagnosis gives the problem at a trouble, if it is a known one and not a mere failure to get through.
func (t *troubles) diagnosis(at trouble) *model.Problem {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if r, had := t.now[at]; had && r.Code != at.code {
		return &r.Problem
	}
	return nil
}

// ofSource reports whether something is known to keep a source from streaming.
func (t *troubles) ofSource() bool {
	return slices.ContainsFunc(t.list(), func(r report) bool { return r.at.generation == 0 && r.health == model.Stalled })
}

// down reports whether a source's stream has failed, and is not back yet.
func (t *troubles) down(source string) bool {
	return slices.ContainsFunc(t.list(), func(r report) bool { return r.at == sourceTrouble(source) })
}

// shows reports whether a generation is held up with a problem of that code.
func (t *troubles) shows(g *raftstate.Generation, code string) bool {
	return slices.ContainsFunc(t.list(), func(r report) bool { return r.at.generation == g.ID && r.Code == code })
}

func (t *troubles) list() []report {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.SortedFunc(maps.Values(t.now), func(a, b report) int { return cmp.Compare(a.Message, b.Message) })
}
