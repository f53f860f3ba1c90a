package main

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"waldex/testenv"
)

func TestTheCollectorsLimitFollowsWhatIsInUse(t *testing.T) {
	await := func(what string, holds func(limit int64) bool) {
		t.Helper()
		for start := time.Now(); !holds(debug.SetMemoryLimit(-1)); time.Sleep(time.Millisecond) {
			if runtime.GC(); time.Since(start) > testenv.Patience {
				t.Fatalf("the limit is %d, and not %s", debug.SetMemoryLimit(-1), what)
			}
		}
	}
	limitMemory()
	plans := make([]byte, memoryLimit)
	await("well above what is in use", func(limit int64) bool { return limit > memoryLimit*3/2 })
	runtime.KeepAlive(plans)
	await("the usual one again", func(limit int64) bool { return limit == memoryLimit })
}
