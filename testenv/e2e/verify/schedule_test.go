package verify

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

func (s *site) await(t *testing.T, accept func(model.Status) bool) model.Status {
	t.Helper()
	status, err := s.AwaitStatus(accept)
	testenv.Must(t, err)
	return status
}

func (s *site) awaitRecord(t *testing.T, accept func(model.Verification) bool) model.Status {
	t.Helper()
	return s.await(t, func(status model.Status) bool {
		return len(status.Indexes) > 0 && status.Indexes[0].Verification != nil && accept(*status.Indexes[0].Verification)
	})
}

func TestSchedule(t *testing.T) {
	t.Parallel()
	events := make(chan string, 1000)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), string(model.DriftFound)) {
			events <- string(body)
		}
	}))
	t.Cleanup(receiver.Close)
	db := testenv.Database(t)
	db.Exec(t, notesSchema)
	config := connections + "notify: {url: " + receiver.URL + "}\nindexes:\n  ~: {table: notes, columns: [body], verify: {%}}\n"
	s := newSite(t, db, strings.Replace(config, "%", "sample: 10, every: 1s, sweep: 24h", 1)).start(t)
	swept := s.awaitRecord(t, func(v model.Verification) bool { return !v.LastSweep.IsZero() }).Indexes[0].Verification.LastSweep

	s.tamper(t, "PUT", "/~_v1/_doc/3", `{"body": "private"}`)
	status := s.await(t, func(status model.Status) bool { return hasProblem(status, "drift") })
	equal(t, status.Health, "degraded")
	equal(t, status.Indexes[0].Verification.Last.VerifyCounts, "{10 0 1 0 0}")
	select {
	case event := <-events:
		contains(t, event, `"index":"`+s.name+`"`, `"stale":1`)
		if text, _ := json.Marshal(status); strings.Contains(event+string(text)+s.Log(t), "private") {
			t.Error("row data is in an event, the status or the log")
		}
	case <-time.After(testenv.Patience):
		t.Fatal("no event came")
	}

	t.Log("the record outlasts a restart, which repeats no sweep")
	s.Kill()
	s.start(t)
	totals := s.status(t).Indexes[0].Verification.Totals
	status = s.awaitRecord(t, func(v model.Verification) bool { return v.Totals.Stale > totals.Stale })
	if record := status.Indexes[0].Verification; totals.Checked < 20 || !record.LastSweep.Equal(swept) || record.Unrepaired != 1 {
		t.Errorf("before: %+v, swept at %v; after: %+v", totals, swept, record)
	}

	t.Log("a schedule that repairs is applied in place")
	testenv.Must(t, s.WriteConfig(s.named(strings.Replace(config, "%", "sweep: 1s, repair: true", 1))))
	s.run(t, "apply --yes", 0, "the schedule under verify changes")
	status = s.awaitRecord(t, func(v model.Verification) bool { return v.Totals.Repaired == 1 && v.Unrepaired == 0 })
	equal(t, hasProblem(status, "drift"), "false")

	for keys, message := range map[string]string{
		"every: 5": "every must be 1s or more", "sample: 1000000": "at most 100000", "repair: yes": "false or true", "swep: 1h": "did you mean sweep",
	} {
		testenv.Must(t, s.WriteConfig(s.named(strings.Replace(config, "%", keys, 1))))
		s.run(t, "plan", 2, message)
	}
}

func TestALaggingReplica(t *testing.T) {
	t.Parallel()
	primary := testenv.NewPostgres(t, testenv.PostgresOptions{})
	db := primary.Database(t)
	db.Exec(t, notesSchema)
	replica := primary.NewStandby(t, testenv.StandbyOptions{}).Open(db.Name)
	config := strings.Replace(connections, "source:\n", "source:\n  replica_url: ${REPLICA_URL}\n", 1)
	s := newSite(t, db, config+"indexes:\n  ~: {table: notes, columns: [body]}\n", "REPLICA_URL="+replica.URL).start(t)
	replica.Exec(t, "SELECT pg_wal_replay_pause()")
	testenv.Eventually(t, func() error {
		return replica.Scan(new(int), "SELECT 1 WHERE pg_get_wal_replay_pause_state() = 'paused'")
	})
	db.Exec(t, "UPDATE notes SET body = 'changed'")
	waits := func(status model.Status) bool {
		return hasProblem(status, "verify_waiting") && slices.ContainsFunc(status.Jobs, func(job model.Job) bool { return job.Kind == "verify" })
	}

	t.Log("it is a job, which can be cancelled")
	s.run(t, "verify --no-wait", 0, "Started")
	s.await(t, waits)
	one, err := s.Metric("waldex_job_size")
	testenv.Must(t, err)
	t.Log("two at once are one job, and so one series")
	s.run(t, "verify --no-wait", 0, "Started")
	status := s.await(t, func(status model.Status) bool {
		return len(status.Jobs) > 1 || len(status.Jobs) == 1 && status.Jobs[0].Total > int64(one)
	})
	two, err := s.Metric("waldex_job_size")
	testenv.Must(t, err)
	equal(t, []any{len(status.Jobs), two / one}, "[1 2]")
	s.run(t, "verify ~ --cancel", 0, "Cancelled 2 comparisons.")
	s.await(t, func(status model.Status) bool { return len(status.Jobs) == 0 && status.Health == model.Healthy })

	t.Log("the command outlasts its leader")
	finished := make(chan testenv.Result)
	go func() { finished <- s.CLI("verify") }()
	s.await(t, waits)
	s.Kill()
	testenv.Must(t, s.Start())
	s.await(t, waits)
	replica.Exec(t, "SELECT pg_wal_replay_resume()")
	result := <-finished
	testenv.Must(t, result.Err())
	contains(t, result.Stdout, "equals Postgres: 10 documents")
}
