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

func (p *paces) measure(jobs []model.Job) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	earlier := p.jobs
	p.jobs = map[model.Job][2]milestone{}
	for i := range jobs {
		job, now := &jobs[i], milestone{time.Now(), jobs[i].Done}
		key := model.Job{Kind: job.Kind, Subject: job.Subject}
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
}
