package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"waldex/internal/model"
	"waldex/internal/tick"
)

const (
	progressPoll = 500 * time.Millisecond
	// lineInterval is the time between two plain lines about one job.
	lineInterval = 5 * time.Second
	// rateWindow is about how far back a rate looks.
	rateWindow     = 10 * time.Second
	barSubjectRoom = 24
)

// progress shows jobs on stderr, as bars or as plain lines.
type progress struct {
	// line reports a job where there are no bars. It is nil where there are.
	line func(jobProgress)

	mu   sync.Mutex
	jobs map[jobName]*watchedJob
	// bars is nil while there is no job, so that an idle node draws nothing.
	bars *mpb.Progress
}

type jobName struct{ kind, subject string }

// jobProgress is a job and how fast it goes, in units a second.
type jobProgress struct {
	model.Job
	rate float64
}

type watchedJob struct {
	latest            atomic.Pointer[jobProgress]
	measured, printed time.Time
	bar               *mpb.Bar
}

// newProgress draws bars if stderr is a terminal.
func newProgress() *progress {
	if isTerminal(os.Stderr) {
		return &progress{}
	}
	return &progress{line: func(job jobProgress) {
		fmt.Fprintf(os.Stderr, "%s %s: %s\n", printable(job.Kind), printable(job.Subject), job.figures())
	}}
}

// follow shows the jobs that list gives, until stop is called.
func (p *progress) follow(ctx context.Context, list func(context.Context) []model.Job) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var polling sync.WaitGroup
	polling.Go(func() {
		for pause := progressPoll; ; {
			select {
			case <-ctx.Done():
				p.show(nil, time.Now())
				return
			case <-time.After(pause):
				jobs := list(ctx)
				p.show(jobs, time.Now())
				if len(jobs) > 0 {
					pause = progressPoll
				} else {
					pause = tick.Next(time.Second)
				}
			}
		}
	})
	return func() { cancel(); polling.Wait() }
}

// Write puts text on stderr, above any bars.
func (p *progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bars != nil {
		return p.bars.Write(text)
	}
	return os.Stderr.Write(text)
}

func (p *progress) show(jobs []model.Job, now time.Time) {
	// A line may be logged through Write, so not under the lock.
	for _, job := range p.update(jobs, now) {
		p.line(job)
	}
}

// update redraws the bars, or gives the jobs that are due a line.
func (p *progress) update(jobs []model.Job, now time.Time) (due []jobProgress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	earlier := p.jobs
	p.jobs = make(map[jobName]*watchedJob, len(jobs))
	for _, job := range jobs {
		name := jobName{job.Kind, job.Subject}
		if p.jobs[name] != nil {
			continue
		}
		watched := earlier[name]
		if watched == nil {
			watched = new(watchedJob)
		}
		delete(earlier, name)
		p.jobs[name] = watched
		watched.measure(job, now)
		if p.line == nil {
			p.draw(watched, job)
		} else if now.Sub(watched.printed) >= lineInterval {
			watched.printed = now
			due = append(due, *watched.latest.Load())
		}
	}
	for _, ended := range earlier {
		if ended.bar != nil {
			ended.bar.Abort(true)
		}
	}
	if len(p.jobs) == 0 && p.bars != nil {
		p.bars.Wait()
		p.bars = nil
	}
	return due
}

func (p *progress) draw(watched *watchedJob, job model.Job) {
	if p.bars == nil {
		p.bars = mpb.New(mpb.WithOutput(os.Stderr))
	}
	if watched.bar == nil {
		label := runewidth.Truncate(printable(job.Kind+" "+job.Subject), barSubjectRoom, "…")
		figures := decor.Any(func(decor.Statistics) string { return watched.latest.Load().figures() }, decor.WCSyncWidth)
		// A bar that starts without a total never completes by itself, which suits an estimate.
		watched.bar = p.bars.AddBar(0, mpb.PrependDecorators(decor.Name(label, decor.WCSyncWidthR)), mpb.AppendDecorators(figures))
	}
	watched.bar.SetTotal(max(job.Total, job.Done), false)
	watched.bar.SetCurrent(job.Done)
}

func (w *watchedJob) measure(job model.Job, now time.Time) {
	next := &jobProgress{Job: job}
	// A job that starts again starts without a rate.
	if last := w.latest.Load(); last != nil && job.Done >= last.Done {
		elapsed := now.Sub(w.measured).Seconds()
		next.rate = float64(job.Done-last.Done) / elapsed
		if last.rate > 0 {
			next.rate = last.rate + (next.rate-last.rate)*min(1, elapsed/rateWindow.Seconds())
		}
	}
	w.measured = now
	w.latest.Store(next)
}

// figures gives what is known of the count, the rate and the time left.
func (j jobProgress) figures() string {
	text := formatCount(j.Done)
	if j.Total > j.Done {
		text += " of " + formatCount(j.Total)
	}
	if j.rate >= 1 {
		text += ", " + formatCount(int64(j.rate)) + "/s"
		if j.Total > j.Done {
			text += ", " + formatSeconds(max(1, float64((j.Total-j.Done)/int64(j.rate)))) + " left"
		}
	}
	return text
}
