package worker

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

// Task names something that can be held up, and says how to put it when the
// error does not.
type Task struct {
	// Subject starts the message, such as "source pricing".
	Subject string
	Code    string
	Fix     string
	Health  model.Health

	// At most one of these says whose work is held up. With none, it may be anyone's.
	Generation model.GenerationID
	Table      model.TableID
	Source     string
	// Tenant is the one schema or database that is held up, if it is only one.
	Tenant string
}

// Of makes the task a generation's own, so that its problem neither hides nor ends another's.
func (t Task) Of(g *raftstate.Generation) Task {
	t.Generation = g.ID
	return t
}

// Concerns reports whether a generation waits for the task.
func (t Task) Concerns(g *raftstate.Generation) bool {
	switch {
	case t.Generation != 0:
		return t.Generation == g.ID
	case t.Table != model.TableID{}:
		return slices.ContainsFunc(g.Plan.Edges, func(edge plan.Edge) bool { return edge.Table == t.Table })
	case t.Source != "":
		return slices.Contains(g.Sources, t.Source)
	}
	return true
}

// Problems is what holds up the workers at the moment.
type Problems struct {
	logger  *slog.Logger
	mutex   sync.Mutex
	reports map[Task]Report
	// ended is closed, and replaced, when a problem ends.
	ended chan struct{}
}

// Report is one task's problem.
type Report struct {
	model.Problem
	Task Task
	// Blocking is when the attempt began that found that an operator is needed.
	Blocking time.Time
}

// NewProblems logs each problem's start and end.
func NewProblems(logger *slog.Logger) *Problems {
	return &Problems{logger: logger, reports: map[Task]Report{}, ended: make(chan struct{})}
}

// Fail records the error of an attempt.
func (p *Problems) Fail(task Task, began time.Time, err error) {
	r := Report{Problem: model.Problem{Code: task.Code, Message: err.Error(), Fix: task.Fix}, Task: task}
	if problem, ok := errors.AsType[*model.Problem](err); ok {
		r.Problem = *problem
		if task.Health == model.Stalled {
			r.Blocking = began
		}
	}
	p.add(r)
}

// Waiting gives a function to report what a task waits for.
func (p *Problems) Waiting(task Task) func(what string) {
	return func(what string) {
		p.Set(task, model.Problem{Code: task.Code, Message: "waiting for " + what, Fix: task.Fix})
	}
}

// Set records a problem that fails no waiting command.
func (p *Problems) Set(task Task, problem model.Problem) { p.add(Report{Problem: problem, Task: task}) }

func (p *Problems) add(r Report) {
	prefix := r.Task.Subject + ": "
	r.Tenant = cmp.Or(r.Tenant, r.Task.Tenant)
	r.Message = prefix + strings.TrimPrefix(r.Message, prefix)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if earlier, had := p.reports[r.Task]; !had || earlier.Code != r.Code {
		p.logger.Warn(r.Message, "code", r.Code, "fix", r.Fix)
	}
	p.reports[r.Task] = r
}

// Clear ends a task's problem, if it has one.
func (p *Problems) Clear(task Task) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if r, had := p.reports[task]; had {
		p.logger.Info(task.Subject+": no longer held up", "code", r.Code)
		delete(p.reports, task)
		close(p.ended)
		p.ended = make(chan struct{})
	}
}

// count gives the number of problems, and a channel that is closed when the next one ends.
func (p *Problems) count() (n int, ended <-chan struct{}) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return len(p.reports), p.ended
}

// Diagnosis gives a task's problem, if it is a known one and not a mere failure to get through.
func (p *Problems) Diagnosis(task Task) *model.Problem {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if r, had := p.reports[task]; had && r.Code != task.Code {
		return &r.Problem
	}
	return nil
}

// Any reports whether some problem passes the test.
func (p *Problems) Any(test func(Report) bool) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, r := range p.reports {
		if test(r) {
			return true
		}
	}
	return false
}

// List is in the order of the messages.
func (p *Problems) List() []Report {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.SortedFunc(maps.Values(p.reports), func(a, b Report) int { return cmp.Compare(a.Message, b.Message) })
}
