package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// memoryLimit makes the collector work harder before the heap grows past it.
const memoryLimit = 200 << 20

// limitMemory sets the collector's limit, now and after each collection. Thousands of tenants
// need more than memoryLimit for their plans alone, and the collector would then never rest.
func limitMemory() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	heap := int64(live[0].Value.Uint64())
	debug.SetMemoryLimit(max(memoryLimit, heap*3/2))
	runtime.AddCleanup(new(*byte), func(struct{}) { limitMemory() }, struct{}{})
}
