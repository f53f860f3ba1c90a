package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

// The example that the libraries of Standard Webhooks are tested with.
func TestTheSignatureIsTheStandardOne(t *testing.T) {
	r, err := newReceiver("http://127.0.0.1", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	testenv.Must(t, err)
	got := r.signature("msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`))
	if want := "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// inbox is a receiver behind a gateway, and a webhook that sends to it.
type inbox struct {
	gateway *testenv.Gateway
	hook    *Target
	gen     sink.Generation

	mutex  sync.Mutex
	bodies []string
}

func newInbox(t *testing.T) *inbox {
	t.Parallel()
	in := &inbox{gen: sink.Generation{Alias: "things", Number: 2, Plan: &plan.Index{}}}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		in.mutex.Lock()
		defer in.mutex.Unlock()
		in.bodies = append(in.bodies, string(sinktest.BodyOf(r)))
	}))
	t.Cleanup(server.Close)
	in.gateway = testenv.NewGateway(t, server.URL, nil)
	var err error
	in.hook, err = New("feed", strings.Replace(in.gateway.URL, "//", "//user:hidden@", 1)+"/hidden?hidden", "key")
	testenv.Must(t, err)
	t.Cleanup(in.hook.Close)
	return in
}

func (in *inbox) send(t *testing.T, docs ...model.Document) ([]model.Reject, error) {
	return sinktest.Flush(in.hook.NewBatch(t.Context(), in.gen, model.Bulk, 10), docs)
}

func (in *inbox) take() []string {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	defer func() { in.bodies = nil }()
	return in.bodies
}

func TestWhatAReceiverGets(t *testing.T) {
	in := newInbox(t)
	long, vacate := strings.Repeat("x", 600), model.Document{Action: model.Vacate, ID: "moved", Routing: "old"}
	_, errCreate := in.hook.Create(t.Context(), in.gen)
	_, errNothing := in.send(t, vacate, model.Document{Action: model.Skip, ID: "reject"})
	rejects, err := in.send(t, sinktest.Write(`a"b`, 1), vacate, sinktest.Routed(sinktest.Write("moved", 2), "new"), sinktest.Remove(long))
	testenv.Must(t, errors.Join(errCreate, errNothing, err, in.hook.Finish(t.Context(), in.gen), in.hook.ping(t.Context(), "things")))
	want := []string{
		`{"index":"things","generation":2,"event":"begin","documents":[]}`,
		`{"index":"things","generation":2,"documents":[{"id":"a\"b","version":10,"document":{"n":1}},` +
			`{"id":"moved","version":10,"document":{"n":2}},{"id":"` + long + `","version":10,"document":null}]}`,
		`{"index":"things","generation":2,"event":"complete","documents":[]}`,
		`{"index":"things","generation":0,"documents":[]}`,
	}
	if got := in.take(); !slices.Equal(got, want) || len(rejects) > 0 {
		t.Errorf("got\n%s\nand the rejects %v, want\n%s", strings.Join(got, "\n"), rejects, strings.Join(want, "\n"))
	}

	in.gateway.Follow(sinktest.Answer(http.StatusConflict, ""))
	if _, err := in.hook.Create(t.Context(), in.gen); !errors.Is(err, sink.ErrTaken) {
		t.Errorf("409: got %v, want ErrTaken", err)
	}
	if _, err := in.hook.Create(t.Context(), sink.Generation{Number: lastYielded + 1}); err == nil || errors.Is(err, sink.ErrTaken) {
		t.Errorf("409 to every number: got %v, want a failure", err)
	}
}

func TestABatchIsSentUntilItIsTaken(t *testing.T) {
	for said, fault := range map[string]testenv.Rule{
		"no answer":           testenv.HangUp,
		"500":                 sinktest.Answer(http.StatusInternalServerError, "hidden"),
		"400":                 sinktest.Answer(http.StatusBadRequest, "hidden"),
		"413":                 sinktest.Answer(http.StatusRequestEntityTooLarge, ""),
		"its secret":          sinktest.Answer(http.StatusUnauthorized, ""),
		"follows no redirect": sinktest.Answer(http.StatusTemporaryRedirect, ""),
	} {
		t.Run(said, func(t *testing.T) {
			in := newInbox(t)
			var ids sync.Map
			noting := func(rule testenv.Rule) testenv.Rule {
				return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
					if r.URL.Path != "/hidden" {
						t.Errorf("a request went to %s", r.URL)
					} else if strings.Contains(string(sinktest.BodyOf(r)), `"id"`) {
						ids.Store(r.Header.Get("Webhook-Id"), true)
					}
					rule(w, r, server)
				}
			}
			in.gateway.Follow(noting(fault))
			done := make(chan string, 1)
			go func() { done <- fmt.Sprint(in.send(t, sinktest.Write("a", 1), sinktest.Remove("b"))) }()
			var problem *model.Problem
			testenv.Eventually(t, func() error {
				problem = in.hook.Problem(in.gen)
				return sinktest.HasCode(problem, codeFailed)
			})
			if !strings.Contains(problem.Message, said) || strings.Contains(problem.Message, "hidden") {
				t.Errorf("the problem is %q", problem.Message)
			}
			in.gateway.Follow(noting(sinktest.Times(0, nil)))
			if result, got := <-done, in.take(); result != "[] <nil>" || len(got) != 1 || in.hook.Problem(in.gen) != nil {
				t.Errorf("it ended with %s and %v, and the receiver got %q", result, in.hook.Problem(in.gen), got)
			}
			distinct := 0
			for range ids.Range {
				distinct++
			}
			if distinct != 1 {
				t.Errorf("the attempts had %d ids", distinct)
			}
		})
	}
}

func TestRetryAfterIsHeeded(t *testing.T) {
	in := newInbox(t)
	in.gateway.Follow(sinktest.Times(1, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	began := time.Now()
	if _, err := in.send(t, sinktest.Write("a", 1)); err != nil || time.Since(began) < time.Second {
		t.Errorf("it ended after %v with %v", time.Since(began), err)
	}
	for text, want := range map[string]time.Duration{"86400": longestRetryAfter, "Fri, 01 Jan 2100 00:00:00 GMT": longestRetryAfter, "-1": 0, "soon": 0} {
		if got := sink.RetryAfter(http.Header{"Retry-After": {text}}, longestRetryAfter); got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestABatchThatIsTooLargeIsSplit(t *testing.T) {
	in := newInbox(t)
	in.gateway.Follow(sinktest.Limit(100 << 10))
	huge := sinktest.Padded(1, 200<<10, 10)[0]
	huge.ID = "huge"
	rejects, err := in.send(t, append(sinktest.Padded(1000, 1000, 10), huge)...)
	testenv.Must(t, err)
	sinktest.WantRejects(t, rejects, map[model.DocumentID]string{"huge": "more than the receiver takes"})
	ids := map[string]bool{}
	for _, body := range in.take() {
		var batch struct{ Documents []struct{ ID string } }
		testenv.Must(t, json.Unmarshal([]byte(body), &batch))
		for _, document := range batch.Documents {
			ids[document.ID] = true
		}
	}
	if len(ids) != 1000 {
		t.Errorf("%d of 1000 documents arrived", len(ids))
	}
}

func TestAnEventIsSignedOnlyWithASecret(t *testing.T) {
	in := newInbox(t)
	for _, secret := range []string{"", "key"} {
		notifier, err := NewNotifier(in.gateway.URL, secret)
		testenv.Must(t, err)
		in.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			want := ""
			if secret != "" {
				want = notifier.signature("event-1", r.Header.Get("Webhook-Timestamp"), sinktest.BodyOf(r))
			}
			if got := r.Header.Get("Webhook-Signature"); got != want {
				t.Errorf("with the secret %q the signature is %q, want %q", secret, got, want)
			}
			server.ServeHTTP(w, r)
		})
		testenv.Must(t, notifier.Send(t.Context(), "event-1", model.Event{Number: 1, Type: model.AliasMoved}))
		if got := in.take(); len(got) != 1 || !strings.Contains(got[0], `"type":"alias.moved"`) {
			t.Errorf("the receiver got %q", got)
		}
	}
	if _, err := NewNotifier(in.gateway.URL, "whsec_not base64"); err == nil || strings.Contains(err.Error(), "not base64") {
		t.Errorf("a broken secret: %v", err)
	}
}

func TestItIsATarget(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Subject {
		in := newInbox(t)
		hook, err := New("feed", in.gateway.URL, "whsec_c2VjcmV0")
		testenv.Must(t, err)
		t.Cleanup(hook.Close)
		return sinktest.Subject{Target: hook, Plan: &plan.Index{Name: "things"}, Holds: func(gen sink.Generation) map[string]json.RawMessage {
			return in.holds(t, gen)
		}}
	})
}

// holds is what a receiver has that keeps the highest version of each id.
func (in *inbox) holds(t *testing.T, gen sink.Generation) map[string]json.RawMessage {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	versions, bodies := map[string]int64{}, map[string]json.RawMessage{}
	for _, body := range in.bodies {
		var batch struct {
			Generation int
			Documents  []struct {
				ID       string
				Version  int64
				Document json.RawMessage
			}
		}
		testenv.Must(t, json.Unmarshal([]byte(body), &batch))
		for _, d := range batch.Documents {
			if batch.Generation == gen.Number && d.Version > versions[d.ID] {
				versions[d.ID], bodies[d.ID] = d.Version, d.Document
			}
		}
	}
	maps.DeleteFunc(bodies, func(_ string, body json.RawMessage) bool { return string(body) == "null" })
	return bodies
}
