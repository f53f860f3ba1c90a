package search

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"waldex/sink"
	"waldex/sink/sinktest"
	"waldex/testenv"
)

// answerAt has the gateway answer the requests whose paths hold one of the keys.
func (f *fixture) answerAt(status int, replies map[string]string) {
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		for part, reply := range replies {
			if strings.Contains(r.URL.Path, part) {
				sinktest.Answer(status, reply)(w, r, server)
				return
			}
		}
		server.ServeHTTP(w, r)
	})
}

func TestARefreshMustReachEveryShard(t *testing.T) {
	f := newIndex(t)
	f.set(`{"number_of_replicas": 1}`)
	testenv.Must(t, f.cluster.Refresh(t.Context(), f.gen))

	const unassigned = `{"_shards": {"total": 3, "successful": 2, "failed": 0}}`
	for name, replies := range map[string]map[string]string{
		"failed":     {"_refresh": `{"_shards": {"total": 3, "successful": 2, "failed": 1}}`},
		"unassigned": {"_refresh": unassigned, "_count": unassigned},
	} {
		f.answerAt(http.StatusOK, replies)
		if err := f.cluster.Refresh(t.Context(), f.gen); err == nil {
			t.Errorf("a refresh passed with a shard %s", name)
		}
	}
}

func TestOnlyReplicasThatANodeMayTakeAreWaitedFor(t *testing.T) {
	f := newIndex(t)
	f.set(`{"number_of_replicas": 1}`)
	for name, c := range map[string]struct {
		replies map[string]string
		copying bool
	}{
		"no second node": {},
		"being copied":   {map[string]string{"health": `{"initializing_shards": 1}`}, true},
		"in the queue":   {map[string]string{"explain": `{"can_allocate": "throttled"}`}, true},
	} {
		f.answerAt(http.StatusOK, c.replies)
		if copying, err := f.cluster.Copying(t.Context(), f.gen); err != nil || copying != c.copying {
			t.Errorf("%s: copying is %v, error %v", name, copying, err)
		}
	}
	f.gateway.Follow(nil)
	f.set(`{"routing.allocation.enable": "primaries"}`)
	if copying, err := f.cluster.Copying(t.Context(), f.gen); err != nil || copying {
		t.Errorf("no second node, and allocation off: copying is %v, error %v", copying, err)
	}
	f.answerAt(http.StatusForbidden, map[string]string{"health": ""})
	if _, err := f.cluster.Copying(t.Context(), f.gen); !errors.Is(err, sink.ErrReplicasUnknown) {
		t.Errorf("a role that may not ask: %v", err)
	}
}

func TestAnIndexThatOneNodeDoesNotKnowIsNotMissing(t *testing.T) {
	f := newIndex(t)
	f.gateway.Follow(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case strings.HasPrefix(r.URL.Path, "/_cluster/"): // which a node passes to the cluster manager
			server.ServeHTTP(w, r)
		case r.URL.Query().Has("ignore_unavailable"):
			sinktest.Answer(http.StatusOK, `{}`)(w, r, server)
		default:
			sinktest.Answer(http.StatusNotFound, `{"error": {"type": "index_not_found_exception"}}`)(w, r, server)
		}
	})
	if found, err := f.cluster.Examine(t.Context(), f.gen); !errors.Is(err, errNodeBehind) {
		t.Errorf("found %+v, error %v", found, err)
	}
	f.gateway.Follow(nil)
	f.search.Do(t, http.MethodDelete, f.gen.Name(), nil)
	if found, err := f.cluster.Examine(t.Context(), f.gen); err != nil || found.Exists {
		t.Errorf("once it is deleted: found %+v, error %v", found, err)
	}
}
