package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"waldex/internal/model"
)

const prefix = "waldex_"

// Member is one node's view at one moment.
type Member struct {
	Name, Version string
	Ready         bool
	// Applied is the index of the last log entry in its store.
	Applied uint64
	Status  model.Status
}

// gauges is a collector whose series come and go with the status, so it describes none.
type gauges func() Member

func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	member, s := g(), scrape(out)
	status := member.Status
	s.gauge("build_info", "The version that runs.", 1, "version", member.Version)
	s.gauge("raft_leader", "1 on the member that leads.", number(status.Leader == member.Name))
	s.gauge("raft_has_leader", "1 if this member knows a leader.", number(status.Leader != ""))
	s.gauge("raft_ready", "1 if this member has caught up with a leader.", number(member.Ready))
	s.gauge("raft_applied_index", "The last log entry that this member has applied.", float64(member.Applied))
	for _, m := range status.Members {
		if m.Name == member.Name {
			s.gauge("disk_free_bytes", "Free space under this member's data directory.", float64(m.DiskFreeBytes))
		}
	}
	// Only the leader hears from the servers, and one voice keeps sums right.
	if status.Leader == member.Name {
		s.cluster(status)
	}
}

type scrape chan<- prometheus.Metric

// add takes labels as names and values in turn.
func (s scrape) add(kind prometheus.ValueType, name, help string, value float64, labels ...string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, labels[i+1])
	}
	desc := prometheus.NewDesc(prefix+name, help, names, nil)
	metric, err := prometheus.NewConstMetric(desc, kind, value, values...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s <- metric
}

func (s scrape) gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels...)
}

func number(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (s scrape) cluster(status model.Status) {
	for _, health := range []model.Health{model.Healthy, model.Degraded, model.Stalled} {
		s.gauge("health", "1 for the health that the cluster has.", number(status.Health == health), "health", string(health))
	}
	problems := map[string]float64{}
	for _, problem := range status.Problems {
		problems[problem.Code]++
	}
	for code, count := range problems {
		s.gauge("problems", "Problems in the status, by code.", count, "code", code)
	}
	for _, m := range status.Members {
		s.gauge("member_reachable", "1 if the leader reaches that member.", number(m.Reachable), "member", m.Name)
	}
	for _, source := range worstOfEach(status.Sources) {
		s.gauge("source_lag_seconds", "How far the log is behind the database.", source.LagSeconds, "source", source.Name)
		s.gauge("slot_retained_bytes", "WAL that Postgres keeps for the slot.", float64(source.RetainedBytes), "source", source.Name)
		if source.RoomBytes != nil {
			s.gauge("slot_room_bytes", "WAL that may still be written before the slot is invalidated.", float64(*source.RoomBytes), "source", source.Name)
		}
	}
	for _, index := range status.Indexes {
		s.index(index)
	}
	for _, job := range status.Jobs {
		s.gauge("job_done", "Rows or documents that a job has behind it.", float64(job.Done), "kind", job.Kind, "subject", job.Subject)
		s.gauge("job_size", "Rows or documents that a job has in all, as an estimate.", float64(job.Total), "kind", job.Kind, "subject", job.Subject)
	}
}

func (s scrape) index(index model.IndexStatus) {
	for _, g := range index.Generations {
		labels := []string{"index", index.Name, "target", g.Target, "role", g.Role}
		s.gauge("pending_documents", "Documents still to be written, as an estimate.", float64(g.Pending), labels...)
		s.gauge("pending_age_seconds", "Age of the oldest change among the pending documents.", g.PendingSeconds, labels...)
		s.gauge("index_lag_seconds", "How far the index is behind its databases.", g.LagSeconds, labels...)
		s.gauge("rejected_documents", "Documents that could not be built or written.", float64(g.Rejected), labels...)
		if g.VectorsPending != nil {
			s.gauge("pending_vectors", "Fields of documents that wait for an embedder.", float64(*g.VectorsPending), labels...)
		}
	}
	var v model.Verification
	if index.Verification != nil {
		v = *index.Verification
		s.gauge("verify_last_timestamp_seconds", "When the last comparison with Postgres ended.", float64(v.Last.Time.Unix()), "index", index.Name)
	}
	s.gauge("drift_documents", "Documents that are known to differ from Postgres.", float64(v.Unrepaired), "index", index.Name)
	s.add(prometheus.CounterValue, "verify_checked_total", "Documents compared with Postgres.", float64(v.Totals.Checked), "index", index.Name)
	s.add(prometheus.CounterValue, "verify_repaired_total", "Documents that were repaired.", float64(v.Totals.Repaired), "index", index.Name)
	for kind, count := range map[string]int64{"missing": v.Totals.Missing, "stale": v.Totals.Stale, "extra": v.Totals.Extra} {
		s.add(prometheus.CounterValue, "verify_drift_total", "Documents that were found wrong.", float64(count), "index", index.Name, "kind", kind)
	}
}
