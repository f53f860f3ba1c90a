package verifier

import (
	"testing"
	"time"
)

// runSchedule keeps a schedule for a day, and gives each index's runs and the share of the time that Postgres worked.
func runSchedule(costs map[string]time.Duration, aliases ...string) (runs map[string][]time.Duration, share float64) {
	const day = 24 * time.Hour
	var r schedule
	var worked time.Duration
	start := time.Unix(1e9, 0)
	runs = map[string][]time.Duration{}
	for at := time.Duration(0); at < day; at += healEvery {
		if alias := r.next(start.Add(at), aliases, func(string) (time.Time, bool) { return time.Time{}, true }); alias != "" {
			runs[alias], worked = append(runs[alias], at), worked+costs[alias]
			r.ran(start.Add(at), alias, costs[alias], 5*time.Minute)
		}
	}
	return runs, worked.Seconds() / day.Seconds()
}

func TestCheapSamplesKeepTheirPeriod(t *testing.T) {
	runs, _ := runSchedule(map[string]time.Duration{"a": 20 * time.Millisecond, "b": 20 * time.Millisecond}, "a", "b")
	for alias, times := range runs {
		if times[0] < 5*time.Minute || len(times) < 270 || len(times) > 288 {
			t.Errorf("%s: %d runs in a day, the first after %v", alias, len(times), times[0])
		}
	}
}

func TestDearSamplesShareOneBudget(t *testing.T) {
	runs, share := runSchedule(map[string]time.Duration{"a": 20 * time.Second, "b": 3 * time.Second}, "a", "b", "c")
	if share > 0.005 || len(runs["c"]) == 0 || len(runs["a"])-len(runs["c"]) > 1 {
		t.Errorf("Postgres worked %.2f%% of the time, for %d, %d and %d runs", 100*share, len(runs["a"]), len(runs["b"]), len(runs["c"]))
	}
}
