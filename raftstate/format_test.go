package raftstate

import (
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate/consensus"
	"waldex/testenv"
)

// The data directory and the handshake refuse a newer format first. Should one get past them, it must not count as
// damage, for which a member gives its files up.
func TestNewerEntryOrStoreStopsTheMember(t *testing.T) {
	requireRefusal := func(err error) {
		t.Helper()
		if err == nil || errors.Is(err, consensus.ErrDamaged) || !strings.Contains(err.Error(), "format") {
			t.Fatalf("got %v, want a refusal of the format", err)
		}
	}
	dir, store := t.TempDir(), New(slog.New(slog.DiscardHandler))
	testenv.Must(t, store.Open(dir))
	entry := Encode(&TearDown{}, time.Now())
	entry[0]++
	_, err := store.Apply(1, entry)
	if requireRefusal(err); store.Applied() != 0 {
		t.Error("the entry was applied")
	}

	testenv.Must(t, store.db.Set(formatKey, []byte(strconv.Itoa(Format+1)), pebble.NoSync))
	testenv.Must(t, store.Close())
	requireRefusal(store.Open(dir))
}

// The leader reviews the catalog and raises the format side by side, so their entries come in either order.
func TestPlanOfTheLastFormatDoesNotUndoTheRaise(t *testing.T) {
	store := New(slog.New(slog.DiscardHandler))
	testenv.Must(t, store.Open(t.TempDir()))
	defer func() { testenv.Must(t, store.Close()) }()
	apply := func(format model.Format, command Command) error {
		refusal, failure := store.Apply(store.Applied()+1, EncodeIn(format, command, time.Now()))
		testenv.Must(t, failure)
		return refusal
	}
	simulated := settledSimulation(t).member.State().Generations[0]
	earlier := *simulated.Plan
	earlier.HardDeletes = false
	first := Planned{Definition: &plan.Definition{Name: simulated.Alias()}, Plan: &earlier}
	testenv.Must(t, apply(model.FirstFormat, &Define{First: []Planned{first}, Tables: simulated.Tables}))
	testenv.Must(t, apply(Format, &Raise{To: 2}))

	refusal := apply(model.FirstFormat, &Define{Replanned: []Planned{{Generation: store.State().Generations[0].ID, Plan: &earlier}}})
	if p := store.State().Generations[0].Plan; !errors.Is(refusal, ErrStale) || !p.Inherited || !p.HardDeletes {
		t.Errorf("the refusal is %v; the plan is inherited: %v, and has hard deletes: %v", refusal, p.Inherited, p.HardDeletes)
	}
}
