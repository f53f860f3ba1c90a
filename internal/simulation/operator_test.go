package simulation

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"waldex/internal/admin"
	"waldex/internal/config"
	"waldex/internal/leader"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verifier"
	"waldex/internal/verify"
	"waldex/internal/worker"
)

// patience is how long the operator waits for a command.
const patience = 30 * time.Second

func parse(file ...definition) []*plan.Definition {
	text := "source: {url: unused}\nindexes:\n"
	for _, d := range file {
		text += "  " + d.String() + "\n"
	}
	read, err := config.Read("waldex.yaml", strings.NewReader(text))
	if err != nil {
		panic(err)
	}
	parsed, err := read.Definitions()
	if err != nil {
		panic(err)
	}
	return parsed
}

// parse also notes which definition of the model each stands for.
func (s *simulation) parse(file []definition) []*plan.Definition {
	parsed := parse(file...)
	for i, d := range parsed {
		s.definitions[encode(d)] = file[i]
	}
	return parsed
}

// editFile changes one key of the products, or adds or removes the sellers.
func (s *simulation) editFile() {
	s.file = slices.Clone(s.file)
	d := &s.file[0]
	switch {
	case s.script.oneIn(6):
		d.shards = 3 - d.shards
	case !s.script.oneIn(6):
		key := pick(s.script, &d.status, &d.seller, &d.prices, &d.filtered, &d.routed, &d.urgent, &d.tombstones)
		*key = !*key
	case len(s.file) == 1:
		s.file = append(s.file, definition{index: "sellers", shards: 1})
	default:
		s.file = s.file[:1]
	}
}

// command runs beside the steps that follow. It may well be refused.
func (s *simulation) command(words string, run func(context.Context) error) {
	s.waiting++
	s.tracef("operator", "%s", words)
	s.running.Go(func() {
		ctx, cancel := context.WithTimeout(s.ctx, patience)
		defer cancel()
		err := run(ctx)
		s.locked(func() {
			if s.waiting--; err != nil {
				s.tracef("operator", "%s failed: %.200v", words, err)
			} else {
				s.tracef("operator", "%s is done", words)
				s.saw["a "+strings.Fields(words)[0]]++
			}
		})
	})
}

// insist runs a command that nothing can excuse from succeeding.
func (s *simulation) insist(ctx context.Context, words string, run func(context.Context) error) {
	if ctx.Err() != nil {
		return
	}
	if err := run(ctx); err != nil {
		s.locked(func() { s.failf("in the end %s fails: %v", words, err) })
	}
}

// order starts work, and follows it to its end.
func (s *simulation) order(words string, start func(context.Context, *admin.Admin) (admin.Ticket, error)) {
	s.command(words, func(ctx context.Context) error {
		ticket, err := call(ctx, s, func(ctx context.Context, w *leader.Workers) (admin.Ticket, error) { return start(ctx, w.Admin) })
		if err != nil {
			return err
		}
		return s.administer(ctx, func(ctx context.Context, a *admin.Admin) error { return a.Await(ctx, ticket) })
	})
}

func (s *simulation) administer(ctx context.Context, do func(context.Context, *admin.Admin) error) error {
	_, err := call(ctx, s, func(ctx context.Context, w *leader.Workers) (struct{}, error) { return struct{}{}, do(ctx, w.Admin) })
	return err
}

func (s *simulation) request() string {
	s.requests++
	return strconv.Itoa(s.requests)
}

func (s *simulation) operate(verb string, o admin.Operation, method func(*admin.Admin, context.Context, admin.Operation) (admin.Ticket, error)) {
	o.Request, o.Index = s.request(), "products"
	words := verb + " products"
	if o.NoSwap {
		words += " --no-swap"
	}
	if o.Rate > 0 {
		words += fmt.Sprint(" --rate ", o.Rate)
	}
	s.order(words, func(ctx context.Context, a *admin.Admin) (admin.Ticket, error) { return method(a, ctx, o) })
}

func (s *simulation) apply() {
	s.editFile()
	definitions := s.parse(s.file)
	options := admin.ApplyOptions{Request: s.request(), Prune: true, NoSwap: s.script.oneIn(5), Force: s.script.oneIn(2)}
	s.order(fmt.Sprintf("apply %v (no swap: %t)", s.file, options.NoSwap), func(ctx context.Context, a *admin.Admin) (admin.Ticket, error) {
		return a.Apply(ctx, definitions, options)
	})
}

// reindex at a rate takes seconds, and many pages.
func (s *simulation) reindex() {
	s.operate("reindex", admin.Operation{NoSwap: s.script.oneIn(3), Rate: pick(s.script, 0, 4)}, (*admin.Admin).Reindex)
}

func (s *simulation) swap()     { s.operate("swap", admin.Operation{}, (*admin.Admin).Swap) }
func (s *simulation) rollback() { s.operate("rollback", admin.Operation{}, (*admin.Admin).Rollback) }
func (s *simulation) cancel()   { s.operate("cancel", admin.Operation{}, (*admin.Admin).Cancel) }
func (s *simulation) retire()   { s.operate("retire", admin.Operation{}, (*admin.Admin).Retire) }

func (s *simulation) pause() {
	pause, length := admin.Operation{Request: s.request()}, s.script.upTo(5*time.Second)
	s.command("pause and resume", func(ctx context.Context) error {
		_, err := call(ctx, s, func(ctx context.Context, w *leader.Workers) (admin.Ticket, error) { return w.Admin.Pause(ctx, pause) })
		if err != nil {
			return err
		}
		worker.Sleep(ctx, length)
		return s.resume(ctx)
	})
}

func (s *simulation) resume(ctx context.Context) error {
	_, err := call(ctx, s, func(ctx context.Context, w *leader.Workers) (admin.Ticket, error) {
		return w.Admin.Resume(ctx, admin.Operation{})
	})
	return err
}

func (s *simulation) backfill() {
	b := admin.Backfill{Index: "products"}
	if s.script.oneIn(2) {
		b.SinceLSN = new(s.postgres.end() / 2)
	}
	s.order("backfill products", func(ctx context.Context, a *admin.Admin) (admin.Ticket, error) { return a.Backfill(ctx, b) })
}

func (s *simulation) resync() {
	s.command("resync", func(ctx context.Context) error {
		return s.administer(ctx, func(ctx context.Context, a *admin.Admin) error { return a.Resync(ctx, nil, false) })
	})
}

func (s *simulation) verify() {
	request := s.request()
	s.command("verify --repair", func(ctx context.Context) error { return s.repair(ctx, request) })
}

func (s *simulation) repair(ctx context.Context, request string) error {
	report, err := call(ctx, s, func(ctx context.Context, w *leader.Workers) (verifier.Report, error) {
		return w.Verifier.Verify(ctx, verifier.Request{Request: request, Options: verify.Options{Repair: true}})
	})
	if len(report.Problems) > 0 {
		return &report.Problems[0]
	}
	return err
}

// repairEdits is for what only a comparison can find. All else must heal unasked.
func (s *simulation) repairEdits(ctx context.Context) error {
	edited := false
	s.locked(func() {
		for _, line := range s.observed.state.Lines("") {
			edited = edited || len(s.observed.generations[line.Main.Name()].edited) > 0
		}
	})
	if !edited {
		return nil
	}
	return s.repair(ctx, "at "+time.Now().String())
}

func (s *simulation) wait() { s.command("wait", s.awaitSearchable) }

// awaitSearchable is `waldex wait`, and holds it to its promise.
func (s *simulation) awaitSearchable(ctx context.Context) error {
	var from model.LSN
	var before []string
	s.locked(func() { from, before = s.postgres.end(), s.mains() })
	if err := s.administer(ctx, func(ctx context.Context, a *admin.Admin) error { return a.Wait(ctx, 0, admin.Scope{}) }); err != nil {
		return err
	}
	s.locked(func() {
		for _, name := range s.mains() {
			if slices.Contains(before, name) {
				s.checkFresh("`wait` has returned", name, from, true)
			}
		}
	})
	return nil
}

func (s *simulation) mains() (names []string) {
	if state := s.observed.state; state != nil {
		for _, line := range state.Lines("") {
			names = append(names, line.Main.Name())
		}
	}
	return names
}
