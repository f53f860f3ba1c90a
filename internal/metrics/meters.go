package metrics

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"waldex/internal/model"
	"waldex/sink"
)

// Meters count what this process has done while it led.
type Meters struct {
	registry                              *prometheus.Registry
	rows, marks, documents                *prometheus.CounterVec
	requests, conflicts, skipped          *prometheus.CounterVec
	latency, requestBytes, requestSeconds *prometheus.HistogramVec
}

// New starts at zero.
func New() *Meters {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, labels)
	}
	return &Meters{
		registry:  registry,
		rows:      counter("rows_total", "Row changes streamed, and rows loaded.", "source", "via"),
		marks:     counter("marks_total", "Times that a change marked documents, counted once those are written.", "index", "target", "lane"),
		documents: counter("documents_total", "Documents built, and acknowledged or rejected.", "index", "target", "lane"),
		skipped:   counter("documents_skipped_total", "Documents not sent, since the target was known to be right already.", "index", "target", "lane"),
		requests:  counter("bulk_requests_total", "Bulk requests by outcome: ok, throttled (429) or failed.", "target", "outcome"),
		conflicts: counter("version_conflicts_total", "Documents that the index already had at their version or a later one.", "index", "target"),
		latency: histogram("commit_to_indexed_seconds", "From the oldest commit behind a page of documents to its acknowledgement.",
			[]float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300, 1800}, "index", "target", "lane"),
		requestBytes:   histogram("bulk_request_bytes", "Size of bulk requests.", prometheus.ExponentialBuckets(1<<10, 4, 8), "target", "lane"),
		requestSeconds: histogram("bulk_request_seconds", "Time that bulk requests took.", prometheus.ExponentialBuckets(.005, 3, 9), "target", "lane"),
	}
}

// Handler serves the meters, and the gauges of a member. It is called once. A series that cannot be shown is logged
// and left out, since the alerts depend on the others.
func (m *Meters) Handler(member func() Member, logger *slog.Logger) http.Handler {
	m.registry.MustRegister(gauges(member))
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	})
}

// Streamed counts the row changes of one source.
func (m *Meters) Streamed(source string) prometheus.Counter {
	return m.rows.WithLabelValues(model.FileSource(source), "stream")
}

// Loaded counts the rows that were read from one source's tables.
func (m *Meters) Loaded(source string) prometheus.Counter {
	return m.rows.WithLabelValues(model.FileSource(source), "load")
}

// Lane is the meters of one lane of an index on a target.
type Lane struct {
	marks, documents, skipped, conflicts, ok, throttled, failed prometheus.Counter
	latency, requestBytes, requestSeconds                       prometheus.Observer
}

// Lane also makes its series appear, so that their first rise has a zero before it.
func (m *Meters) Lane(index, target string, lane model.Lane) *Lane {
	name := lane.String()
	return &Lane{
		marks: m.marks.WithLabelValues(index, target, name), documents: m.documents.WithLabelValues(index, target, name),
		skipped:   m.skipped.WithLabelValues(index, target, name),
		conflicts: m.conflicts.WithLabelValues(index, target), latency: m.latency.WithLabelValues(index, target, name),
		ok: m.requests.WithLabelValues(target, "ok"), throttled: m.requests.WithLabelValues(target, "throttled"),
		failed:       m.requests.WithLabelValues(target, "failed"),
		requestBytes: m.requestBytes.WithLabelValues(target, name), requestSeconds: m.requestSeconds.WithLabelValues(target, name),
	}
}

// Page counts one that is done, the oldest of whose changes was at since. marks
// are those of its epoch if it ends that.
func (l *Lane) Page(documents, skipped, marks int64, since time.Time) {
	l.documents.Add(float64(documents))
	l.skipped.Add(float64(skipped))
	l.marks.Add(float64(marks))
	if documents > 0 {
		l.latency.Observe(max(0, time.Since(since).Seconds()))
	}
}

// Request counts one attempt at a bulk request.
func (l *Lane) Request(attempt sink.Attempt) {
	l.requestBytes.Observe(float64(attempt.Bytes))
	l.requestSeconds.Observe(attempt.Took.Seconds())
	l.conflicts.Add(float64(attempt.Conflicts))
	switch {
	case attempt.Throttled:
		l.throttled.Inc()
	case attempt.Failed:
		l.failed.Inc()
	default:
		l.ok.Inc()
	}
}
