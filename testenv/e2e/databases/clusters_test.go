package databases

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"waldex/testenv"
)

func TestTwoClustersShareAnAlias(t *testing.T) {
	share := func(slot, tenants string) string {
		return strings.NewReplacer(
			`"${DATABASE_URL}"}`, `"${DATABASE_URL}", slot: `+slot+"}", "ALIAS:", "ALIAS"+slot+":\n    aliases: [ALIAS]",
			"except: [demo]", `alias: "ALIAS-{tenant}", except: [`+tenants+"]",
		).Replace(config)
	}
	w := prepare(t, nil, share("one", "c"))
	other := w.newNode(share("two", "a, b"))
	w.signUp("a", "b", "c")
	testenv.Must(t, w.node.Start())
	testenv.Must(t, other.Start())
	other.Wait(t)
	w.requireEqual("a", "b", "c")

	var done atomic.Bool
	var searches sync.WaitGroup
	defer searches.Wait()
	defer done.Store(true)
	searches.Go(func() {
		for more := true; more; more = !done.Load() {
			var reply struct{ Count int }
			if err := w.search.Call(http.MethodGet, w.alias+"/_count", nil, &reply); err != nil || reply.Count != 27 {
				t.Errorf("the shared alias finds %d of 27 documents: %v", reply.Count, err)
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
	for _, command := range []string{"reindex", "rollback"} {
		for _, tenant := range []string{"a", "c"} {
			w.db(tenant).Exec(t, fmt.Sprintf("UPDATE people SET name = name || ' before %s'", command))
		}
		w.ok(command, w.alias+"one")
		other.Wait(t)
		w.requireEqual("a", "b", "c")
	}
	w.awaitHealthy(2)
	w.node = other
	w.awaitHealthy(1)
}
