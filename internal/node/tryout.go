package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate"
)

// tryTimeout is how long a server has to accept its new settings.
const tryTimeout = 10 * time.Second

// tryOut refuses settings that would stop what works. A server that is down
// either way holds up no reload.
func tryOut(ctx context.Context, state *raftstate.State, last, next *setup) error {
	var mutex sync.Mutex
	var failures []error
	var trials sync.WaitGroup
	for used, indexes := range serversInUse(state) {
		was, is := last.settings[used], next.settings[used]
		if was == nil || reflect.DeepEqual(was, is) && !next.readsMore(used) {
			continue
		}
		trials.Go(func() {
			var err error
			switch {
			case is == nil:
				err = fmt.Errorf("the file lacks %s, which index %s uses\n    Keep it until `waldex apply` has ended that use, and `waldex retire` that of a previous generation",
					used, indexes[0])
			case used.kind == sourceKind:
				err = trySource(ctx, state, used.name, last, next)
			default:
				if failed := next.try(ctx, state, used, indexes[0]); failed != nil && last.try(ctx, state, used, indexes[0]) == nil {
					err = failsNow(used, failed)
				}
			}
			if err != nil {
				mutex.Lock()
				defer mutex.Unlock()
				failures = append(failures, err)
			}
		})
	}
	trials.Wait()
	slices.SortFunc(failures, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(failures...)
}

// readsMore reports whether a server's client has settings that the file does not show:
// the contents of certificate files, .pgpass, and the variables of Postgres and AWS.
func (s *setup) readsMore(used server) bool {
	return used.kind == sourceKind || used.kind == targetKind && s.targets[used.name].Searchable() != nil
}

// serversInUse gives each with the indexes that use it.
func serversInUse(state *raftstate.State) map[server][]string {
	users := map[server][]string{}
	for _, g := range state.Current() {
		used := []server{{targetKind, g.Target}}
		for source := range plan.Requests([]*plan.Definition{g.Definition}) {
			used = append(used, server{sourceKind, source})
		}
		for _, field := range g.Plan.Vectors {
			used = append(used, server{embedderKind, field.Embedder})
		}
		for _, s := range used {
			users[s] = append(users[s], g.Alias())
		}
	}
	return users
}

func (s server) String() string {
	if s.kind == s.name {
		return "the " + s.kind
	}
	return s.kind + " " + s.name
}

func failsNow(s server, err error) error {
	return fmt.Errorf("%s does not work with the settings just read: %v", s, err)
}

func (s *setup) try(ctx context.Context, state *raftstate.State, used server, index string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	if used.kind == embedderKind {
		return s.tryEmbedder(ctx, state, used.name)
	}
	for _, finding := range s.targets[used.name].Diagnose(ctx, []string{index}) {
		err = errors.Join(err, finding.Err)
	}
	return err
}

// origin says which database and slot a source leads to, if it and its replica answer.
func (s *setup) origin(ctx context.Context, name string) (model.Origin, error) {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	found, err := s.sources[name].Inspect(ctx)
	if err != nil {
		return model.Origin{}, err
	}
	for _, finding := range s.sources[name].CheckReplica(ctx) {
		if !finding.Warning {
			err = errors.Join(err, errors.New(finding.Problem.Error()))
		}
	}
	return found.Origin, err
}

func trySource(ctx context.Context, state *raftstate.State, name string, last, next *setup) error {
	is, err := next.origin(ctx, name)
	// A stream outlives its password, so it may still work although the old settings fail a trial too.
	if model.IsProblem(err) {
		return failsNow(server{sourceKind, name}, err)
	}
	stored := cmp.Or(state.Sources[name], state.Sources[model.ServerSource(name)])
	continues := func(o model.Origin) bool {
		return stored == nil || state.TornDown || stored.Slot == raftstate.Unclaimed ||
			o.SystemID == stored.Origin.SystemID && o.Database == stored.Origin.Database && o.Slot == stored.Origin.Slot
	}
	if err == nil && continues(is) {
		return nil
	}
	if was, down := last.origin(ctx, name); down != nil || !continues(was) {
		return nil //nolint:nilerr // the old settings do no better, so the new ones stop nothing
	}
	if err != nil {
		return failsNow(server{sourceKind, name}, err)
	}
	return fmt.Errorf("%s now leads to another database or slot than the one that the cluster follows\n"+
		"    To move there, run `waldex teardown --slot-only` first, and `waldex resync --adopt` afterwards", server{sourceKind, name})
}
