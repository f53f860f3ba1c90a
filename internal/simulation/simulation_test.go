package simulation

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestSimulation")
	seedCount = flag.Uint64("seeds", 12, "how many seeds TestSimulation runs")
	lastLines = flag.Int("lines", 200, "how many of a transcript's last lines a failure prints")
)

// milestones must each be reached by some seed.
var milestones = []string{
	"an alias that moves", "a rollback", "a cancel", "a write that is shut out", "a lost reply",
	"a request of a deposed leader", "an index without marks", "a wait", "a transaction in parts", "a repair",
	"a build that trails its loads",
}

func TestSimulation(t *testing.T) {
	saw := map[string]int{}
	// Go's scheduler has a say in what a seed comes to, so more are run while a milestone is missing.
	missing := func() bool {
		return *seedCount >= 12 && slices.ContainsFunc(milestones, func(milestone string) bool { return saw[milestone] == 0 })
	}
	for seed := *firstSeed; seed < *firstSeed+*seedCount || missing() && seed < *firstSeed+10**seedCount; seed++ {
		synctest.Test(t, func(t *testing.T) {
			s := newSimulation(t, seed, saw)
			s.run()
			if s.failure != "" {
				t.Fatalf("seed %d: %s\n\n%s\n\nTo repeat it: go test ./internal/simulation -seed %[1]d -seeds 1 -count 50 -failfast -lines 5000",
					seed, s.failure, strings.Join(s.transcript[max(0, len(s.transcript)-*lastLines):], "\n"))
			}
		})
	}
	t.Log(saw)
	for _, milestone := range milestones {
		if saw[milestone] == 0 && *seedCount >= 12 {
			t.Errorf("no seed came to %s, so the simulation tests less than it should", milestone)
		}
	}
}

type simulation struct {
	ctx   context.Context
	stop  context.CancelFunc
	began time.Time
	// running has every goroutine that the simulation starts.
	running sync.WaitGroup

	// mutex guards all that follows, and is never held while time passes.
	mutex sync.Mutex
	// script picks the steps, and luck the fate of requests. The order in which goroutines
	// run can change what luck gives to whom, and must not change the steps.
	script, luck dice
	transcript   []string
	failure      string
	saw          map[string]int

	// file is what the operator has last tried to apply, and commands counts those under way.
	file              []definition
	definitions       map[string]definition
	requests, waiting int

	network  network
	postgres *postgres
	engine   *engine
	cluster  cluster
	observed observed
}

func newSimulation(t *testing.T, seed uint64, saw map[string]int) *simulation {
	s := &simulation{
		began: time.Now(), saw: saw, definitions: map[string]definition{}, observed: newObserved(),
		script: dice{rand.New(rand.NewPCG(seed, 0))}, luck: dice{rand.New(rand.NewPCG(seed, 1))},
	}
	s.ctx, s.stop = context.WithCancel(t.Context())
	s.postgres, s.engine = newPostgres(s), newEngine(s)
	return s
}

func (s *simulation) run() {
	defer s.shutDown()
	s.locked(s.setUp)
	for range rounds {
		var mix []step
		s.locked(func() { mix = s.newRound() })
		for i := 0; i < stepsPerRound && s.ctx.Err() == nil; i++ {
			var pause time.Duration
			s.locked(func() {
				pick(s.script, mix...)(s)
				s.checkStores()
				pause = s.script.upTo(pick(s.script, 5*time.Millisecond, 50*time.Millisecond, 300*time.Millisecond, 3*time.Second))
			})
			time.Sleep(pause)
		}
	}
	s.finish()
	if s.ctx.Err() == nil {
		s.repairAtRest()
	}
}

func (s *simulation) shutDown() {
	s.stop()
	s.running.Wait()
	time.Sleep(time.Minute) // for requests that outlive their callers
	s.locked(s.closeMembers)
}

func (s *simulation) locked(do func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	do()
}

// after takes a step of the models later, unless the simulation has ended.
func (s *simulation) after(delay time.Duration, do func()) {
	time.AfterFunc(delay, func() {
		s.locked(func() {
			if s.ctx.Err() == nil {
				do()
			}
		})
	})
}

func (s *simulation) tracef(who, format string, args ...any) {
	if s.ctx.Err() == nil {
		s.transcript = append(s.transcript, fmt.Sprintf("%8.3f  %-10s  %s", time.Since(s.began).Seconds(), who, fmt.Sprintf(format, args...)))
	}
}

// failf ends the simulation at its first failure.
func (s *simulation) failf(format string, args ...any) {
	if s.ctx.Err() == nil {
		s.failure = fmt.Sprintf(format, args...)
		s.tracef("FAILURE", "%s", s.failure)
		s.stop()
	}
}

func (s *simulation) must(err error) {
	if err != nil {
		s.failf("%v", err)
	}
}

// logger puts a member's log in the transcript.
func (s *simulation) logger(member string) *slog.Logger {
	brief := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == "fix" {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(logLines{s, member}, &slog.HandlerOptions{ReplaceAttr: brief}))
}

type logLines struct {
	*simulation
	member string
}

func (l logLines) Write(line []byte) (int, error) {
	l.locked(func() { l.tracef(l.member, "%s", strings.TrimSpace(string(line))) })
	return len(line), nil
}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(limit)))
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
