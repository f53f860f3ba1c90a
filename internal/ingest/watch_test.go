package ingest

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"waldex/internal/worker"
	"waldex/raftstate"
	"waldex/replication"
	"waldex/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type countingPlanner struct {
	Planner
	reviews int
	differs bool
	failure error
}

func (p *countingPlanner) Review(context.Context, string) error {
	p.reviews++
	return p.failure
}

func (p *countingPlanner) Agrees(string) bool { return !p.differs }

type emptyLog struct{ worker.Log }

func (emptyLog) State() *raftstate.State { return &raftstate.State{} }

type commitsOf struct {
	Database
	server *replication.Source
}

func (c commitsOf) Commits(ctx context.Context) (replication.Commits, error) {
	return c.server.Commits(ctx)
}

func TestTheCatalogIsReadOnlyIfItMayHaveChanged(t *testing.T) {
	db := testenv.NewPostgres(t, testenv.PostgresOptions{Settings: map[string]string{"autovacuum": "off"}}).Open("postgres")
	server, err := replication.New(replication.Config{URL: db.URL})
	testenv.Must(t, err)
	defer server.Close()
	migration, err := pgx.Connect(t.Context(), db.URL)
	testenv.Must(t, err)
	defer migration.Close(t.Context())
	migrate := func(sql string) {
		_, err := migration.Exec(t.Context(), sql)
		testenv.Must(t, err)
	}
	planner := &countingPlanner{}
	s := &source{term: &worker.Term{Log: emptyLog{}}, planner: planner, db: commitsOf{server: server}, reviews: worker.NewCoalescer()}
	s.trusted.Store(true)

	var last reviewed
	for _, step := range []struct {
		what    string
		do      func()
		reviews int
	}{
		{"the start", func() {}, 1},
		{"a read", func() { db.Exec(t, "SELECT count(*) FROM pg_class") }, 0},
		{"a commit inside a migration", func() { migrate("BEGIN; CREATE TABLE a ()"); db.Exec(t, "CREATE TABLE b ()") }, 1},
		{"the commit of that older transaction", func() { migrate("COMMIT") }, 1},
		{"a new definition", func() { planner.differs = true }, 1},
		{"a review that fails", func() { planner.failure = errors.New("it failed") }, 1},
		{"that failure", func() { planner.differs, planner.failure = false, nil }, 1},
		{"nothing", func() {}, 0},
		{"a long quiet", func() { last.at = last.at.Add(-quietReviewEvery) }, 1},
	} {
		planner.reviews = 0
		step.do()
		if err := s.reviewUnlessQuiet(t.Context(), &last); !errors.Is(err, planner.failure) || planner.reviews != step.reviews {
			t.Errorf("after %s: %d reviews and %v, want %d", step.what, planner.reviews, err, step.reviews)
		}
	}
}
