package health

import (
	"sync"
	"time"

	"waldex/internal/model"
)

// paceWindow is about how far back a job's rate looks.
const paceWindow = 30 * time.Second

// paces gives jobs their rates, from the progress that earlier statuses showed.
type paces struct {
	mutex sync.Mutex
	jobs  map[model.Job][2]milestone
}

type milestone struct {
	at   time.Time
	done int64
}

// nameOf is what a rate, a line of progress and a series of /metrics know a job by.
func nameOf(job model.Job) model.Job { return model.Job{Kind: job.Kind, Subject: job.Subject} }

// addUp makes one job of those that have the same name, such as two comparisons of an index.
func addUp(jobs []model.Job) []model.Job {
	sums, places := jobs[:0], map[model.Job]int{}
	for _, job := range jobs {
		if i, known := places[nameOf(job)]; known {
			sums[i].Done, sums[i].Total = sums[i].Done+job.Done, sums[i].Total+job.Total
			continue
		}
		places[nameOf(job)], sums = len(sums), append(sums, job)
	}
	return sums
}

// measure gives each job once, with its rate.
func (p *paces) measure(jobs []model.Job) []model.Job {
	jobs = addUp(jobs)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	earlier := p.jobs
	p.jobs = map[model.Job][2]milestone{}
	for i := range jobs {
		job, now := &jobs[i], milestone{time.Now(), jobs[i].Done}
		key := nameOf(*job)
		seen, known := earlier[key]
		if !known || now.done < seen[1].done {
			seen = [2]milestone{now, now}
		} else if now.at.Sub(seen[1].at) > paceWindow/2 {
			seen = [2]milestone{seen[1], now}
		}
		p.jobs[key] = seen
		if now.done > seen[0].done {
			job.PerSecond = float64(int64(float64(now.done-seen[0].done)/now.at.Sub(seen[0].at).Seconds()*10)) / 10
			job.SecondsLeft = int64(float64(job.Total-job.Done) / max(job.PerSecond, 0.1))
		}
	}
	return jobs
}
