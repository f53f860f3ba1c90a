package ingest

import (
	"context"
	"slices"
	"sync"
	"time"

	"waldex/internal/model"
	"waldex/internal/tick"
	"waldex/internal/worker"
	"waldex/replication"
)

const (
	lagEvery    = time.Second
	silentAfter = 3 * lagEvery
	// mostSamples bounds the memory of a long outage. Past it, lag is overstated
	// while the newest WAL is being caught up.
	mostSamples = 4096
	// idleRetention is the WAL that an idle server may be left to keep: one segment.
	idleRetention = 16 << 20
	// nudgeEvery is longer than Postgres takes to log a restart point after a write.
	nudgeEvery = 20 * time.Second
)

// lag measures how far the store is behind a server, by this machine's clock
// alone: the age of the oldest position that was seen there and is not stored.
// An idle database therefore has no lag. One that does not answer may have been
// written since it last did.
type lag struct {
	mutex   sync.Mutex
	latest  replication.Lag
	samples []sample
	// heard is when latest was measured, or else when measuring began.
	heard time.Time
}

type sample struct {
	at      time.Time
	flushed model.LSN
}

func (s *source) measureLag(ctx context.Context) {
	s.lag.add(replication.Lag{}, 0)
	var nudged time.Time
	var flushed model.LSN
	for more := true; more; more = worker.Sleep(ctx, tick.Next(lagEvery)) {
		measured, err := s.db.Lag(ctx)
		if err != nil {
			continue // the session reports a server that cannot be reached
		}
		stored := s.stored().Position
		s.lag.add(measured, stored)
		// Postgres frees a slot's WAL up to a restart point. It skips those in a
		// backlog and logs none while idle, so it takes a write to get one more.
		idle := measured.Flushed == flushed && stored >= flushed
		flushed = measured.Flushed
		if idle && measured.Retained > idleRetention && time.Since(nudged) > nudgeEvery {
			nudged = time.Now()
			_ = s.writeFence(ctx) // it is tried again
		}
	}
}

func (l *lag) add(measured replication.Lag, stored model.LSN) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.latest, l.heard = measured, time.Now()
	// A position above the server's is from a history that it has lost.
	l.samples = slices.DeleteFunc(l.samples, func(s sample) bool { return s.flushed <= stored || s.flushed > measured.Flushed })
	if len(l.samples) == mostSamples {
		l.samples[mostSamples-1].flushed = measured.Flushed
	} else if measured.Flushed > stored {
		l.samples = append(l.samples, sample{time.Now(), measured.Flushed})
	}
}

// clock carries the server's last reading on by this machine's. It counts from the
// answer, so it is never ahead.
func (l *lag) clock() model.Moment {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.latest.Clock == 0 {
		return 0
	}
	return model.MomentOf(l.latest.Clock.Time().Add(time.Since(l.heard)))
}

func (l *lag) behind(stored model.LSN) (replication.Lag, time.Duration) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if i := slices.IndexFunc(l.samples, func(s sample) bool { return s.flushed > stored }); i >= 0 {
		return l.latest, time.Since(l.samples[i].at)
	}
	if silence := time.Since(l.heard); !l.heard.IsZero() && silence > silentAfter {
		return l.latest, silence
	}
	return l.latest, 0
}
