package expression

import (
	"testing"
	"time"

	"waldex/internal/model"
)

// timedRow is testRow at a moment. It keeps the first moment that it was asked about in vain.
type timedRow struct {
	row
	now, due model.Moment
}

func (r *timedRow) Reached(moment model.Moment) bool {
	if moment > r.now {
		r.due = r.due.Earlier(moment)
	}
	return moment <= r.now
}

func TestAComparisonWithNowFlipsAtTheMomentThatItNames(t *testing.T) {
	at := time.Date(2025, 5, 2, 7, 0, 0, 0, time.UTC)
	const micro = time.Microsecond
	for source, want := range map[string]struct {
		flips time.Duration
		to    bool
	}{
		`at <= now()`: {0, true}, `now() >= at`: {0, true}, `at > now()`: {0, false}, `now() < at`: {0, false},
		`at < now()`: {micro, true}, `now() > at`: {micro, true}, `at >= now()`: {micro, false}, `now() <= at`: {micro, false},
		`at > now() - duration("720h")`:                                   {720 * time.Hour, false},
		`duration("1h") + at - duration("90m") <= now() + duration("1s")`: {-30*time.Minute - time.Second, true},
		`"2025-05-02 09:00+01" <= now() < "2026-01-01"`:                   {time.Hour, true},
		`any([fromJSON('"2025-05-03"')], # <= now())`:                     {17 * time.Hour, true},
	} {
		program, err := CompileWithClock(source, testEnv)
		if err != nil || !program.Timed || !program.Delicate && source[0] == 'a' {
			t.Fatalf("%s: %+v, %v", source, program, err)
		}
		flips := model.MomentOf(at.Add(want.flips))
		before, after := &timedRow{row: testRow, now: flips - 1}, &timedRow{row: testRow, now: flips}
		was, _ := program.Matches(before)
		is, err := program.Matches(after)
		if err != nil || was == want.to || is != want.to || before.due != flips {
			t.Errorf("%s goes from %v to %v, and is due at %v; %v", source, was, is, before.due.Time(), err)
		}
	}
}

func TestWrongUsesOfNow(t *testing.T) {
	for source, want := range map[string]string{
		`now()`: "may only be compared", `at == now()`: "may only be compared", `now() < now()`: "may only be compared",
		`let t = now(); at < t`: "may only be compared", `max(at, now()) > at`: "may only be compared", `at < now(1)`: "may only be compared",
		`now() - at > duration("1h")`:   "may only be compared",
		`at + duration("1h") > at`:      "a comparison with now()",
		`at > now() - duration("7d")`:   `for 7 days write duration("168h")`,
		`at > now() - duration(title)`:  "takes a literal",
		`at > now() - interval '1 day'`: `write duration("720h")`,
		`title < now()`:                 "not with string",
		`"soon" < now()`:                "is not a value of timestamptz",
		`at < current_timestamp`:        "write now()",
	} {
		_, err := CompileWithClock(source, testEnv)
		expectError(t, source, err, want)
	}
}
