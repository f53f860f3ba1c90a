package simulation

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"waldex/internal/leader"
	"waldex/internal/model"
)

const rounds, stepsPerRound = 3, 40

// A step runs with the mutex held. What it takes from s.script must not depend on what the workers have done.
type step func(*simulation)

// steps have the most weight that each can have in a round.
var steps = []struct {
	most int
	step step
}{
	{160, (*simulation).write},
	{2, (*simulation).writeMuch},
	{12, (*simulation).apply},
	{8, (*simulation).reindex},
	{6, (*simulation).swap},
	{12, (*simulation).rollback},
	{5, (*simulation).cancel},
	{2, (*simulation).retire},
	{2, (*simulation).pause},
	{3, (*simulation).backfill},
	{2, (*simulation).resync},
	{3, (*simulation).verify},
	{10, (*simulation).wait},
	{5, (*simulation).crashLeader},
	{6, (*simulation).cutOffLeader},
	{5, (*simulation).reload},
	{6, (*simulation).replicate},
	{3, (*simulation).restartPostgres},
	{1, (*simulation).loseSlot},
	{4, (*simulation).restartShards},
	{2, (*simulation).takeOpenSearchDown},
	{1, (*simulation).deleteIndex},
	{1, (*simulation).loseShard},
	{2, (*simulation).editDocument},
}

func (s *simulation) setUp() {
	s.observed.foreign = s.engine.add(model.GenerationName("products", 1+s.script.IntN(4)), 1)
	if !s.script.oneIn(3) {
		s.tracef("opensearch", "forgets each delete at once")
		s.engine.template = object{"gc_deletes": "1ms"}
	}
	s.transaction(30, "")
	s.file = []definition{{index: "products", seller: true, shards: 2}}
	for range 4 {
		s.editFile()
	}
	for _, name := range []string{"a", "b", "c"} {
		m := &member{name: "member " + name, disk: vfs.NewCrashableMem()}
		s.cluster.members = append(s.cluster.members, m)
		s.boot(m)
	}
	s.elect()
}

// newRound gives each round its own mix of steps and its own network.
func (s *simulation) newRound() (mix []step) {
	s.network.faultPercent = pick(s.script, 0, 10, 20, 40)
	s.tracef("network", "%d%% of the requests that change something go wrong", s.network.faultPercent)
	for _, choice := range steps {
		mix = append(mix, slices.Repeat([]step{choice.step}, s.script.IntN(choice.most+1))...)
	}
	return append(mix, (*simulation).write)
}

func (s *simulation) write() { s.transaction(pick(s.script, 1, 1, 2, 5), "") }

// writeMuch commits a transaction that takes several entries of the log.
func (s *simulation) writeMuch() { s.transaction(8, strings.Repeat("x", 70<<10)) }

// transaction changes rows at random. With a filler, each product has that as its title for a moment.
func (s *simulation) transaction(changes int, filler string) {
	p := s.postgres
	db := p.at(p.end()).clone()
	var messages [][]byte
	var told []string
	put := func(table model.OID, key int, now row) {
		if old := db.rows[table][key]; p.published[table] && (old != nil || now != nil) {
			messages = append(messages, changeMessage(table, old, now))
		}
		if db.rows[table][key] = now; now == nil {
			delete(db.rows[table], key)
		}
	}
	for range changes {
		table := pick(s.script, products, products, products, sellers, prices)
		// A few rows change often, so that their writes race.
		key := 1 + s.script.IntN(pick(s.script, 2, tables[table].keys))
		now := s.changed(table, key, db.rows[table][key])
		if filler != "" && table == products {
			put(table, key, row{strconv.Itoa(key), "1", filler, "active"})
		}
		put(table, key, now)
		told = append(told, fmt.Sprintf("%s %d = %v", tables[table].name, key, now))
	}
	p.commit(db, messages...)
	s.tracef("postgres", "commit %d: %s", p.end(), strings.Join(told, ", "))
}

// changed gives a new row, an old one with another value in one column, or nil.
func (s *simulation) changed(table model.OID, key int, old row) row {
	now := row{strconv.Itoa(key)}
	for _, column := range tables[table].columns[1:] {
		value := column[:1] + strconv.Itoa(s.script.IntN(1000))
		switch {
		case strings.HasSuffix(column, "id"):
			value = strconv.Itoa(1 + s.script.IntN(tables[tables[table].parent].keys))
		case column == "status":
			value = pick(s.script, "active", "active", "hidden")
		case column == "title" && s.script.oneIn(15):
			value = refusedTitle
		}
		now = append(now, value)
	}
	switch column := 1 + s.script.IntN(len(now)-1); {
	case old == nil:
		return now
	case s.script.oneIn(3):
		return nil
	default:
		return slices.Replace(slices.Clone(old), column, column+1, now[column])
	}
}

func (s *simulation) crashLeader() { s.depose(0, s.script.upTo(2*time.Second), true) }

func (s *simulation) cutOffLeader() {
	s.depose(s.script.upTo(pick(s.script, time.Second, 20*time.Second)), s.script.upTo(time.Second), false)
}

// replicate has a follower apply some of what it lacks, and perhaps flush its store.
func (s *simulation) replicate() {
	if followers := s.cluster.followers(); len(followers) > 0 {
		m := pick(s.luck, followers...)
		s.catchUp(m, len(s.cluster.log)-s.luck.IntN(min(len(s.cluster.log), 5)+1))
		if s.luck.oneIn(2) {
			s.must(m.store.Flush())
		}
	}
}

func (s *simulation) restartPostgres() {
	if p := s.postgres; p.slot != nil {
		s.tracef("postgres", "restarts, and the slot falls back from %d to %d", p.slot.confirmed, p.slot.saved)
		p.disconnect()
		p.slot.confirmed = p.slot.saved
	}
}

func (s *simulation) loseSlot() {
	s.tracef("postgres", "loses the slot")
	s.postgres.dropSlot()
}

func (s *simulation) restartShards() {
	s.tracef("opensearch", "restarts, and forgets its deletes")
	for _, x := range s.engine.resolve("*") {
		for _, shard := range x.shards {
			shard.restart(s.engine.name())
		}
	}
}

func (s *simulation) takeOpenSearchDown() {
	outage := s.script.upTo(10 * time.Second)
	s.tracef("opensearch", "is down for %.3f s", outage.Seconds())
	s.network.downUntil = time.Now().Add(outage)
}

// victim picks one of waldex's indexes, if it has any.
func (s *simulation) victim() (*index, *generation) {
	ours := slices.DeleteFunc(s.engine.resolve("*"), func(x *index) bool { return x == s.observed.foreign || s.observed.generations[x.name] == nil })
	if len(ours) == 0 {
		return nil, nil
	}
	x := pick(s.luck, ours...)
	return x, s.observed.generations[x.name]
}

func (s *simulation) deleteIndex() {
	if x, known := s.victim(); x != nil {
		s.tracef("opensearch", "someone deletes %s", x.name)
		known.damaged = true
		delete(s.engine.indexes, x.name)
	}
}

func (s *simulation) loseShard() {
	if x, known := s.victim(); x != nil {
		s.tracef("opensearch", "%s loses its first shard", x.name)
		known.damaged, x.shards[0] = true, newShard(s.engine.name())
	}
}

// editDocument overwrites one, at the next version or at one that waldex never reaches.
func (s *simulation) editDocument() {
	x, known := s.victim()
	if x == nil || len(x.documents(false)) == 0 {
		return
	}
	at := pick(s.luck, addresses(x.documents(false))...)
	edit := x.shardOf(at).stored[at.ID].operation
	edit.Version += pick[model.Version](s.luck, 1, 1<<40)
	edit.body = `{"edited":true}`
	edit.source, known.edited[at.ID] = []byte(edit.body), true
	x.apply(edit)
	s.tracef("opensearch", "someone overwrites %v in %s", edit, x.name)
}

// repairAtRest follows finish, so that its repair can hide nothing that the run left wrong.
func (s *simulation) repairAtRest() {
	s.locked(s.editDocument)
	s.finish()
}

// finish ends the faults, lets all work end, and looks at the outcome.
func (s *simulation) finish() {
	s.locked(func() {
		s.tracef("network", "works from now on")
		s.network.faultPercent = 0
	})
	ctx, cancel := context.WithTimeout(s.ctx, 10*time.Minute)
	defer cancel()
	s.await(ctx, func() bool { return s.waiting == 0 && time.Now().After(s.network.quietAt) })
	s.insist(ctx, "resume", s.resume)
	// Drift in the aliases and lost shards are noticed within seconds.
	time.Sleep(10 * time.Second)
	s.await(ctx, s.idle)
	s.insist(ctx, "verify --repair", s.repairEdits)
	s.await(ctx, s.idle)
	s.insist(ctx, "wait", s.awaitSearchable)
	if s.ctx.Err() != nil {
		return // at an earlier failure
	}
	var leading *leader.Leader
	s.locked(func() { leading = s.cluster.term.member.leader })
	status := leading.Status(0)
	s.locked(func() {
		if ctx.Err() != nil {
			s.failf("the work never ends: %s", encode(status))
		} else {
			s.checkEnd(status)
		}
	})
}

func (s *simulation) await(ctx context.Context, holds func() bool) {
	for done := false; !done && ctx.Err() == nil; time.Sleep(time.Second) {
		s.locked(func() { done = holds() })
	}
}

// idle reports whether the log has no work left, not even a delete to repeat or an index to drop.
func (s *simulation) idle() bool {
	state := s.observed.state
	if state == nil || len(state.Current()) != len(state.Generations) {
		return false
	}
	for _, g := range state.Generations {
		pending, _ := state.Pending(g)
		if pending > 0 || g.Job != nil || g.Since != nil || !g.Writable() || slices.Max(state.Work[g.ID].Debts[:]) > 0 {
			return false
		}
	}
	return true
}
