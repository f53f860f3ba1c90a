package config

import (
	"cmp"
	"time"

	"waldex/internal/plan"
)

// readSchedule reads an index's verify key. A block samples unless only sweeps are asked for.
func readSchedule(f field) *plan.Schedule {
	switch {
	case !f.given():
		return nil
	case !f.is(literal) && !f.is(text):
	case f.choice("true", "false") == "true":
		return nil
	default:
		return &plan.Schedule{Off: true}
	}
	s := &plan.Schedule{
		Sample: f.get("sample").positive(), Every: f.get("every").period(), Sweep: f.get("sweep").period(),
		Repair: f.get("repair").choice("false", "true") == "true",
	}
	if s.Sample > plan.MaxSample {
		f.get("sample").failf("sample must be at most %d; to look at more, use sweep", plan.MaxSample)
	}
	if s.Sample > 0 || s.Every > 0 || s.Sweep == 0 {
		s.Sample, s.Every = cmp.Or(s.Sample, plan.DefaultSample), cmp.Or(s.Every, plan.DefaultEvery)
	}
	return s
}

func (f field) period() time.Duration {
	if !f.given() {
		return 0
	}
	period, err := time.ParseDuration(f.required())
	if err != nil || period < time.Second {
		f.failf("%s must be 1s or more, written with s, m or h, such as 5m or 24h", f.name)
	}
	return period
}
