package search

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/sink"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

var errDeposed = errors.New("another leads")

// terms stands in for the raft log.
type terms struct{ present, epoch atomic.Uint64 }

type term struct {
	*terms
	number uint64
}

func (t *terms) next() *sink.Fence { return sink.NewFence(term{t, t.present.Add(1)}) }

func (t term) Begin(above uint64) (uint64, error) {
	if err := t.Confirm(); err != nil {
		return 0, err
	}
	t.epoch.Store(max(above, t.epoch.Load()))
	return t.epoch.Add(1), nil
}

func (t term) Confirm() error {
	if t.present.Load() != t.number {
		return errDeposed
	}
	return nil
}

// newFencedIndex has hard deletes, which the engine forgets at once.
func newFencedIndex(t *testing.T) (*fixture, *terms) { return newFencedIndexOn(t, testenv.Engine()) }

func newFencedIndexOn(t *testing.T, engine model.Engine) (*fixture, *terms) {
	f, log := newFixtureOn(t, engine), &terms{}
	f.gen.Fence, f.gen.Plan.HardDeletes = log.next(), true
	f.gen.Plan.Settings = json.RawMessage(`{"gc_deletes":"0s"}`)
	f.create()
	return f, log
}

// awaitForgotten returns once only the fence can keep an older write of a deleted id out.
// The probe is deleted after it, and then written at a lower version.
func (f *fixture) awaitForgotten() {
	f.Helper()
	path := f.gen.Name() + "/_doc/probe?version_type=external&version="
	_ = f.search.Call(http.MethodDelete, path+"1000", nil, nil) // it is not there
	testenv.Eventually(f, func() error { return f.search.Call(http.MethodPut, path+"1", "{}", nil) })
	f.search.Do(f, http.MethodDelete, path+"2", nil)
}

// delayNext answers the next request to a path with 504, and gives a function that lets it arrive.
func (f *fixture) delayNext(suffix string) (arrive func() string) {
	late := make(chan func() string, 1)
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			server.ServeHTTP(w, r)
			return
		}
		f.gateway.Follow(nil)
		sinktest.BodyOf(r)
		kept := r.Clone(f.Context())
		late <- func() string {
			reply := httptest.NewRecorder()
			server.ServeHTTP(reply, kept)
			return reply.Body.String()
		}
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	return func() string { return (<-late)() }
}

func (f *fixture) wantPrivateAliases(want ...string) {
	f.Helper()
	indexes, err := f.cluster.describe(f.Context(), f.gen.Name())
	testenv.Must(f, err)
	got := slices.DeleteFunc(slices.Sorted(maps.Keys(indexes[f.gen.Name()].Aliases)), func(name string) bool { return !owns(f.gen, name) })
	if !slices.Equal(got, want) {
		f.Fatalf("the private aliases are %q, want %q", got, want)
	}
}

func (f *fixture) provisional(version model.Version, docs ...model.Document) []sink.Address {
	f.Helper()
	batch := f.cluster.NewBatch(f.Context(), f.gen, model.Live, version)
	_, err := sinktest.Flush(batch, docs)
	testenv.Must(f, err)
	return batch.Provisional()
}

func TestAWriteOfUnknownOutcomeIsShutOutBeforeTheNextDelete(t *testing.T) {
	f, _ := newFencedIndex(t)
	if doubted := f.provisional(5, sinktest.Write("a", 0), sinktest.Remove("z")); doubted != nil {
		t.Errorf("with every outcome known, %v must be repeated", doubted)
	}
	arrive := f.delayNext("/_bulk")
	f.send(10, sinktest.Write("a", 1), sinktest.Write("b", 1))
	f.wantPrivateAliases(deleteAlias(f.gen), epochAlias(f.gen, 1))

	if doubted := f.provisional(20, sinktest.Remove("a"), sinktest.Write("c", 2)); !slices.Equal(doubted, []sink.Address{{ID: "a"}}) {
		t.Errorf("the deletes to repeat are %v", doubted)
	}
	f.wantPrivateAliases(deleteAlias(f.gen), epochAlias(f.gen, 2))
	f.awaitForgotten()
	arrive()
	f.want("b=1", "c=2")
	f.wantIndexes(f.gen.Name())
}

func TestASlowerLaneBringsNothingBack(t *testing.T) {
	f, _ := newFencedIndex(t)
	slow := f.cluster.NewBatch(t.Context(), f.gen, model.Bulk, 10)
	f.send(20, sinktest.Remove("a"), sinktest.Write("c", 2))
	f.awaitForgotten()
	_, err := sinktest.Flush(slow, []model.Document{sinktest.Write("a", 1), sinktest.Write("b", 1), sinktest.Write("c", 1)})
	if err != nil || !slices.Equal(slow.Conflicts(), []model.DocumentID{"a", "c"}) {
		t.Fatalf("the slow batch gave %v, and the conflicts %q", err, slow.Conflicts())
	}
	f.send(21, sinktest.Remove("c"))
	f.want("b=1")
	if _, err := f.try(10, sinktest.Write("a", 1)); !errors.Is(err, sink.ErrOutdated) {
		t.Errorf("a batch that began after the delete was forgotten gave %v", err)
	}

	// A write is on the wire when the delete is due. Were that sent first, the write would land last.
	held, deleted := make(chan struct{}), make(chan struct{})
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		f.gateway.Follow(nil)
		close(held)
		select {
		case <-deleted:
		case <-time.After(2 * time.Second):
		}
		server.ServeHTTP(w, r)
	})
	written := make(chan error)
	go func() {
		_, err := f.try(30, sinktest.Write("b", 3))
		written <- err
	}()
	<-held
	f.provisional(40, sinktest.Remove("b"))
	f.awaitForgotten()
	close(deleted)
	testenv.Must(t, <-written)
	f.want()
}

func TestADeposedLeaderCannotWrite(t *testing.T) { onEachEngine(t, deposeLeaders) }

func deposeLeaders(t *testing.T, engine model.Engine) {
	// The first leader is of format 1.
	first, log := newFixtureOn(t, engine), &terms{}
	first.create()
	first.set(`{"gc_deletes":"1ms"}`)
	first.send(10, sinktest.Write("a", 1))
	leader := func() *fixture {
		next := first.in(t)
		next.gen.Fence = log.next()
		return next
	}
	first.gen.Plan.HardDeletes = true
	second := leader()
	lateSwap := second.delayNext("/_aliases") // adds the delete alias
	if second.cluster.ShutOut(t.Context(), second.gen) == nil {
		t.Fatal("an unanswered change of aliases counted as made")
	}
	lateSwap()
	second.send(20, sinktest.Write("b", 2))
	lateSwap = first.delayNext("/_aliases")
	third := leader()
	if third.cluster.ShutOut(t.Context(), third.gen) == nil {
		t.Fatal("an unanswered swap counted as made")
	}

	last := leader()
	if doubted := last.provisional(30, sinktest.Remove("a"), sinktest.Remove("b")); len(doubted) != 2 {
		t.Errorf("of a term's first deletes, only %v are to be repeated", doubted)
	}
	last.awaitForgotten()
	if reply := lateSwap(); !strings.Contains(reply, "aliases_not_found_exception") {
		t.Errorf("a deposed leader's swap gave %s", reply)
	}
	for i, deposed := range []*fixture{first, second, third} {
		for range 2 {
			deposed.examine()
			if _, err := deposed.try(20, sinktest.Write("a", 2), sinktest.Write("b", 2)); !errors.Is(err, sink.ErrIndexMissing) && !errors.Is(err, errDeposed) {
				t.Errorf("leader %d wrote: %v", i+1, err)
			}
		}
	}
	last.want()
	last.wantPrivateAliases(deleteAlias(last.gen), epochAlias(last.gen, 3))

	// A copy that was restored under another name has the aliases too.
	copied := last.gen.Alias + "_copy"
	last.search.Do(t, http.MethodPut, copied, object{"aliases": object{deleteAlias(last.gen): object{}, epochAlias(last.gen, 3): object{}}})
	last.examine()
	last.send(40, sinktest.Write("c", 4), sinktest.Remove("a"))
	last.want("c=4")
	testenv.Must(t, last.cluster.Drop(t.Context(), last.gen))
	last.wantIndexes(copied)
}

// The gateway answers as a cluster does that has rest.action.multi.allow_explicit_index off.
func TestDeletesWhereNoItemMayNameItsIndex(t *testing.T) {
	f, _ := newFencedIndex(t)
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if bytes.Contains(sinktest.BodyOf(r), []byte(`"_index"`)) {
			sinktest.Answer(http.StatusBadRequest, `{"error":{"type":"illegal_argument_exception","reason":"explicit index in bulk is not allowed"}}`)(w, r, server)
			return
		}
		server.ServeHTTP(w, r)
	})
	f.send(10, sinktest.Write("a", 1), sinktest.Write("b", 1))
	f.send(20, sinktest.Remove("a"), sinktest.Write("c", 2), sinktest.Remove("b"))
	f.want("c=2")
}

func TestARejectLosesItsOldCopy(t *testing.T) {
	f, _ := newFencedIndexOn(t, testenv.FullEngine)
	f.set(`{"gc_deletes":"1h"}`)
	f.gen.Plan.HardDeletes = false
	f.send(10, sinktest.Write("misfit", 1), sinktest.Write("unbuilt", 1), sinktest.Write("refused", 1), sinktest.Write("given up", 1), sinktest.Write("deleted", 1))
	f.search.Do(t, http.MethodPut, "/_ingest/pipeline/"+f.gen.Alias, `{"processors": [{"fail": {"if": "ctx.n != null && ctx.n == 2 || ctx._waldex.deleted == true", "message": "no"}}]}`)
	f.set(fmt.Sprintf(`{"index.default_pipeline": %q}`, f.gen.Alias))

	batch := f.cluster.NewBatch(t.Context(), f.gen, model.Live, 20)
	batch.GiveUp = func(id model.DocumentID) bool { return id == "given up" }
	rejects, err := sinktest.Flush(batch, []model.Document{
		{Action: model.Write, ID: "misfit", Body: []byte(`{"n":"seven"}`)}, {Action: model.Withdraw, ID: "unbuilt"},
		sinktest.Write("refused", 2), sinktest.Write("given up", 2), sinktest.Remove("deleted"),
	})
	testenv.Must(t, err)
	sinktest.WantRejects(t, rejects, map[model.DocumentID]string{"misfit": "parse", "refused": "no", "given up": "no", "deleted": "no"})
	for _, reject := range rejects {
		if reject.Retried() != (reject.ID != "misfit") {
			t.Errorf("whether %s is retried: %v", reject.ID, reject.Retried())
		}
	}
	f.want("refused=1")
	f.send(20, sinktest.Write("misfit", 3), sinktest.Write("unbuilt", 3), sinktest.Write("given up", 3))
	f.want("refused=1", "misfit=3", "unbuilt=3", "given up=3")
}

func TestAnEvictionThatIsCutShortIsPutRight(t *testing.T) {
	f, _ := newFencedIndex(t)
	f.gen.Plan.Settings = nil
	f.set(`{"gc_deletes":"1h"}`)
	f.send(10, sinktest.Write("right", 1))
	for id, version := range map[string]model.Version{"high": 1000, "highest": model.MaxVersion} {
		f.search.Do(t, http.MethodPut, fmt.Sprintf("%s/_doc/%s?version_type=external&version=%d", f.gen.Name(), id, version), `{"n":9}`)
	}
	evict := func() error {
		return f.cluster.Evict(t.Context(), f.gen, []sink.Address{{ID: "high"}, {ID: "highest"}, {ID: "right"}}, func() model.Version { return 20 })
	}
	// Nothing gets through once the setting is changed, as if the leader had died.
	var first sync.Once
	var repeat func()
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/_bulk") {
			first.Do(func() {
				body, path := string(sinktest.BodyOf(r)), r.URL.RequestURI()
				repeat = func() { f.search.Do(t, http.MethodPost, path, body) }
			})
		} else if strings.HasSuffix(r.URL.Path, "/_settings") {
			f.gateway.Follow(testenv.HangUp)
		}
		server.ServeHTTP(w, r)
	})
	if err := evict(); err == nil || f.setting(gcDeletes) != forgetAtOnce {
		t.Fatalf("the eviction gave %v, and left gc_deletes at %v", err, f.setting(gcDeletes))
	}
	f.gateway.Follow(nil)
	if f.examine(); f.setting(gcDeletes) != "1h" {
		t.Fatalf("a look at the index left gc_deletes at %v", f.setting(gcDeletes))
	}
	if testenv.Must(t, evict()); f.setting(gcDeletes) != "1h" {
		t.Fatalf("an eviction left gc_deletes at %v", f.setting(gcDeletes))
	}
	f.send(30, sinktest.Write("high", 3), sinktest.Write("highest", 3))
	repeat()
	f.want("right=1", "high=3", "highest=3")
	f.wantIndexes(f.gen.Name())
}

func TestAWriteThatIsRepeatedWithoutGzipMayLandTwice(t *testing.T) {
	f, _ := newFencedIndex(t)
	f.send(5, sinktest.Write("a", 0))
	f.cluster.endpoints.all[0].link.slowUntil = time.Now().Add(slowFor)
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Header.Get("Content-Encoding") == "gzip" {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		server.ServeHTTP(w, r)
	})
	f.send(10, sinktest.Padded(1, 2*compressAbove, 10)...)
	if doubted := f.provisional(20, sinktest.Remove("a")); len(doubted) != 1 {
		t.Errorf("after a 500, the deletes to repeat are %v", doubted)
	}
	f.wantPrivateAliases(deleteAlias(f.gen), epochAlias(f.gen, 2))
}

func TestARejectSaysThatItsOldCopyCouldNotBeDeleted(t *testing.T) {
	f, _ := newFencedIndex(t)
	f.send(10, sinktest.Write("misfit", 1), sinktest.Write("unbuilt", 1))
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if bytes.Contains(sinktest.BodyOf(r), []byte(`{"delete"`)) {
			sinktest.Answer(http.StatusBadRequest, "<html>Blocked</html>")(w, r, server)
			return
		}
		server.ServeHTTP(w, r)
	})
	rejects, err := f.try(20, model.Document{Action: model.Write, ID: "misfit", Body: []byte(`{"n":"seven"}`)},
		model.Document{Action: model.Withdraw, ID: "unbuilt", Reject: "division by zero"})
	testenv.Must(t, err)
	refused := testenv.ForEngine("its delete was refused (OpenSearch answered 400 Bad Request); ")
	misfit := map[model.Engine]string{model.OpenSearch: "mapper_parsing", model.Elasticsearch: "document_parsing"}[testenv.Engine()]
	sinktest.WantRejects(t, rejects, map[model.DocumentID]string{"misfit": refused + misfit, "unbuilt": refused + "division by zero"})
}
