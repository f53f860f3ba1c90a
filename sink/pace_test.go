package sink

import (
	"testing"
	"time"
)

func TestThePaceFollowsTheAnswers(t *testing.T) {
	busy := &Failure{Remedy: SlowDown}
	p, now := usualPace(maxSize), time.Now()
	for _, step := range []struct {
		what  string
		size  int
		took  time.Duration
		cause *Failure
		// What two hundred such answers lead to:
		wantSize  int
		wantSlots float64
	}{
		{"small requests say nothing of capacity", 100, time.Millisecond, nil, usualSize, usualSlots},
		{"fast", maxSize, time.Millisecond, nil, maxSize, maxSlots},
		{"not every failure is strain", maxSize, time.Millisecond, &Failure{Remedy: Retry}, maxSize, maxSlots},
		{"slow", maxSize, 3 * time.Second, nil, usualSize, usualSlots},
		{"429", maxSize, time.Millisecond, busy, minSize, minSlots},
		{"slow, but taken", maxSize, 3 * time.Second, nil, usualSize, usualSlots},
	} {
		for range 200 {
			p.learn(outcome{start: now, size: step.size, cause: step.cause}, now.Add(step.took))
			now = now.Add(step.took)
		}
		if p.size != step.wantSize || p.slots != step.wantSlots {
			t.Fatalf("%s: %d bytes and %v slots, want %d and %v", step.what, p.size, p.slots, step.wantSize, step.wantSlots)
		}
	}

	p = usualPace(maxSize)
	for i := range 3 {
		p.learn(outcome{start: now, cause: busy}, now.Add(time.Duration(i+1)))
	}
	if p.size != usualSize/2 {
		t.Errorf("three requests that were refused together cut the size to %d, want one cut", p.size)
	}
}
