package verify

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"waldex/sink"
)

// mostSimulated is the most documents in one simulation.
const mostSimulated = 64

// ingest is what a run has learned of an index's ingest pipelines. A field that
// they change is not compared, since a second run of them need not give the same.
type ingest struct {
	pipelines []string

	mutex sync.Mutex
	// changed has the names of the fields that they were seen to add, alter or remove.
	changed map[string]bool
}

func (n *ingest) fields() []string { return slices.Sorted(maps.Keys(n.changed)) }

// learn takes what a simulation changed, and gives the differences that this leaves.
func (n *ingest) learn(changes, found []Difference) []Difference {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.changed == nil {
		n.changed = map[string]bool{}
	}
	here := map[string]bool{}
	for _, change := range changes {
		if here[change.name] = true; len(n.changed) < mostFields {
			n.changed[change.name] = true
		}
	}
	return slices.DeleteFunc(found, func(d Difference) bool { return within(d.name, here) || within(d.name, n.changed) })
}

// within reports whether a field, or an object that holds it, is one of the names.
func within(name string, names map[string]bool) bool {
	for !names[name] {
		end := strings.LastIndexByte(name, '.')
		if end < 0 {
			return false
		}
		name = name[:end]
	}
	return true
}

// allowForPipelines clears the differences that the index's pipelines account for.
// A pipeline may call a model, so only a document that differs in a field not yet
// known to be theirs is simulated, and at first one by one.
func (r *run) allowForPipelines(ctx context.Context, seen []observation, documents []document) error {
	if r.ingest.pipelines == nil {
		return nil
	}
	var open []int
	for i, o := range seen {
		if o.Kind == Stale && o.Reason == "" {
			open = append(open, i)
		}
	}
	allow := func(i int, changes []Difference) (cleared bool) {
		o := &seen[i]
		if o.Differences = r.ingest.learn(changes, o.Differences); len(o.Differences) == 0 {
			o.Kind, o.Differences, o.indexedIn = Equal, nil, o.expectedIn
		}
		return o.Kind == Equal
	}
	for size := 1; ; size = min(2*size, mostSimulated) {
		open = slices.DeleteFunc(open, func(i int) bool { return allow(i, nil) })
		if len(open) == 0 {
			return nil
		}
		some := open[:min(size, len(open))]
		open = open[len(some):]
		var sent []sink.Copy
		for _, i := range some {
			sent = append(sent, sink.Copy{Address: documents[i].Address, Version: seen[i].found.Version, Body: documents[i].body})
		}
		var made [][]byte
		err := patiently(ctx, func() (err error) {
			made, err = r.Target.Simulate(ctx, r.Index, r.ingest.pipelines, sent)
			return err
		})
		if err != nil {
			return err
		}
		for place, i := range some {
			if made[place] == nil {
				seen[i].Kind, seen[i].Differences, seen[i].Reason = Unchecked, nil, "the ingest pipeline now fails on it, or drops it"
			} else {
				allow(i, differences(sent[place].Body, made[place], r.ignored))
			}
		}
	}
}
