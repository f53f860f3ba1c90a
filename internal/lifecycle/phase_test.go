package lifecycle

import (
	"slices"
	"strings"
	"testing"
)

// Each line has a phase, its role, and where each event leads. A dot means that the event does not apply.
const specification = `
phase                 role       trail               loaded             reload               widen                promote            demote              retire    drop

main_loading          main       main_trailing       main_syncing       .                    .                    .                  retired             retired   .
main_trailing         main       .                   main_syncing       main_reloading       .                    .                  retired             retired   .
main_syncing          main       .                   .                  main_reloading       .                    serving            retired             retired   .
main_reloading        main       .                   main_syncing       .                    .                    .                  retired             retired   .
serving               main       .                   .                  serving_reloading    .                    .                  previous_syncing    outgoing  .
serving_reloading     main       .                   serving            .                    .                    .                  previous_reloading  outgoing  .

candidate_loading     candidate  candidate_trailing  candidate_syncing  .                    .                    .                  .                   retired   .
candidate_trailing    candidate  .                   candidate_syncing  candidate_reloading  .                    .                  .                   retired   .
candidate_syncing     candidate  .                   .                  candidate_reloading  .                    serving            .                   retired   .
candidate_reloading   candidate  .                   candidate_syncing  .                    .                    .                  .                   retired   .
partial_loading       candidate  .                   partial_syncing    .                    candidate_loading    .                  .                   retired   .
partial_syncing       candidate  .                   .                  partial_reloading    candidate_syncing    .                  .                   retired   .
partial_reloading     candidate  .                   partial_syncing    .                    candidate_reloading  .                  .                   retired   .

previous_syncing      previous   .                   .                  previous_reloading   .                    serving            .                   retired   .
previous_reloading    previous   .                   previous_syncing   .                    .                    serving_reloading  .                   retired   .

amending              amendment  .                   gone               .                    .                    .                  .                   gone      .
amending_to_backfill  amendment  .                   gone               .                    .                    .                  .                   gone      .

outgoing              .          .                   .                  .                    .                    .                  retired             .         gone
retired               .          .                   .                  .                    .                    .                  .                   .         gone
gone                  .          .                   .                  .                    .                    .                  .                   .         .
`

var first = []Phase{MainLoading, CandidateLoading, PartialLoading, Amending, AmendingToBackfill}

func TestTransitionsAreAsSpecified(t *testing.T) {
	var table [][]string
	for line := range strings.Lines(specification) {
		if cells := strings.Fields(line); len(cells) > 0 {
			table = append(table, cells)
		}
	}
	events, rows := table[0][2:], table[1:]
	if len(rows) != len(phases) {
		t.Errorf("the specification has %d phases, and the code %d", len(rows), len(phases))
	}
	for _, row := range rows {
		var phase Phase
		if err := phase.UnmarshalText([]byte(row[0])); err != nil {
			t.Fatal(err)
		}
		if role := Role(strings.Trim(row[1], ".")); phase.Role() != role {
			t.Errorf("%s has the role %q, want %q", phase, phase.Role(), role)
		}
		for i, event := range events {
			next, ok := phase.Next(Event(event))
			if want := row[2+i]; ok && next.String() != want || !ok && (want != "." || next != phase) {
				t.Errorf("%s, on %s: got %s (applies: %v), want %s", phase, event, next, ok, want)
			}
		}
		for event := range phases[phase].next {
			if !slices.Contains(events, string(event)) {
				t.Errorf("the specification has no column for %s", event)
			}
		}
	}
}

// These hold for any phase that is added.
func TestRulesOfEveryTransition(t *testing.T) {
	for from := range Phase(len(phases)) {
		if _, ends := from.Next(Loaded); ends != from.Waiting() {
			t.Errorf("%s: a phase must wait for rows exactly if their arrival ends it", from)
		}
		if _, holds := from.Next(Reload); holds != (from.Tracked() && !from.Waiting() || from.Trailing()) {
			t.Errorf("%s: a phase that is written to must take Reload, to hold its writes while tables are read again", from)
		}
		for event, to := range phases[from].next {
			for rule, broken := range map[string]bool{
				"only a promotion gives the aliases":            !from.HasAliases() && to.HasAliases() && event != Promote,
				"the aliases stay until they are taken":         from.HasAliases() && !to.HasAliases() && event != Demote && event != Drop,
				"the aliases go only to a whole, tracked index": event == Promote && (from.Partial() || !from.Tracked()),
				"an index that is in use misses no change":      from.Tracked() && !to.Tracked() && !to.Retired(),
				"a retired generation never comes back":         from.Retired() && !to.Retired(),
				"an index is retired before it is forgotten":    to == Gone && !from.Retired() && from.Role() != Amendment,
			} {
				if broken {
					t.Errorf("%s, on %s, to %s: %s", from, event, to, rule)
				}
			}
		}
	}
}

func TestEveryPhaseIsReachedAndEnds(t *testing.T) {
	reached := reachable(first...)
	for phase := range Phase(len(phases)) {
		if !slices.Contains(reached, phase) {
			t.Errorf("nothing leads to %s", phase)
		}
		if !slices.Contains(reachable(phase), Gone) {
			t.Errorf("%s never ends", phase)
		}
	}
}

func reachable(from ...Phase) []Phase {
	reached := slices.Clone(from)
	for i := 0; i < len(reached); i++ {
		for _, next := range phases[reached[i]].next {
			if !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	return reached
}

func TestUnknownNameIsRefused(t *testing.T) {
	if err := new(Phase).UnmarshalText([]byte("dormant")); err == nil {
		t.Error("a name that no phase has was read")
	}
}
