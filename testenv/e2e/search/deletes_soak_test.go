//go:build soak

package search

import (
	"net/http"
	"testing"
	"time"

	"waldex/testenv"
)

func TestAPipelineTakesAnOldCopyOnlyWhileOthersPass(t *testing.T) {
	testenv.OnFullEngine(t)
	f := newFixture(t)
	f.failIf(t, "false")
	f.start(t, direct+", verify: false, settings: {default_pipeline: NAME}}")
	f.node.Wait(t)
	f.failIf(t, "true")
	f.db.Exec(t, "UPDATE items SET name = 'new' WHERE id <= 3")
	f.awaitRejects(t, 3)
	time.Sleep(90 * time.Second)
	if f.awaitRejects(t, 3); !f.finds(t, 1) {
		t.Fatal("a pipeline's outage has taken a document away")
	}

	// Nothing is written in Postgres from here on.
	f.failIf(t, "ctx.id == 1")
	if f.awaitRejects(t, 1); !f.finds(t, 1) {
		t.Fatal("the time of the outage has counted against a document")
	}
	time.Sleep(30 * time.Second)
	f.awaitGone(t, 1)
	f.failIf(t, "false")
	f.awaitRejects(t, 0)
	f.wantEqual(t, f.name)
}

// A write straight to the index stands for one that was past its alias when the leader changed.
func TestADeleteAfterAFailoverIsSentOnceMore(t *testing.T) {
	f := newFixture(t)
	f.start(t, direct+", verify: false, settings: {gc_deletes: 0s}}")
	f.node.Wait(t)
	restart := func() {
		f.node.Kill()
		testenv.Must(t, f.node.Start())
	}
	restart()
	f.db.Exec(t, "DELETE FROM items WHERE id = 7")
	f.wantEqual(t, f.name)
	testenv.Eventually(t, func() error {
		return f.search.Call(http.MethodPut, f.name+"_v1/_doc/7?version_type=external&version=1", `{"name":"late"}`, nil)
	})
	restart()
	f.awaitGone(t, 7)
}
