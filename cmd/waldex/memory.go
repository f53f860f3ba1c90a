package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// memoryLimit makes the collector work harder before the heap grows past it.
	memoryLimit = 200 << 20
	// besideHeap is about what the runtime counts against a limit besides objects, such as stacks.
	besideHeap = 32 << 20
	// buffers is about how much of a busy heap is caches and buffers, which cost the collector nothing to scan.
	buffers = 64 << 20
)

// limitMemory sets the collector's limit, now and after each collection. Thousands of tenants
// need more than memoryLimit for their plans alone, and the collector would then never rest.
func limitMemory() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	heap := int64(live[0].Value.Uint64())
	debug.SetMemoryLimit(max(memoryLimit, heap+(heap-buffers)/2+besideHeap))
	runtime.AddCleanup(new(*byte), func(struct{}) { limitMemory() }, struct{}{})
}
