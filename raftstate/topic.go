package raftstate

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"

	"waldex/internal/model"
)

// Topic is a part of the state that a worker can wait for, so that it wakes for no other.
type Topic struct {
	kind  topicKind
	alias string
}

type topicKind int

const (
	anything topicKind = iota
	structure
	outbox
	maintenance
	vectorQueues
	generations
	index
)

var (
	// Anything changes with every entry.
	Anything = Topic{kind: anything}
	// Structure is all generations and what their shard records ask for, the tables with the id and
	// phase of their loads, the slot and revision of each source, the format, and TornDown.
	Structure = Topic{kind: structure}
	// Outbox is the events that have yet to be delivered.
	Outbox = Topic{kind: outbox}
	// Maintenance is whether there are chores to do.
	Maintenance = Topic{kind: maintenance}
	// VectorQueues is the documents that wait for vectors, and the generations.
	VectorQueues = Topic{kind: vectorQueues}
)

// Generations is the records of an alias's generations, on all targets.
func Generations(alias string) Topic { return Topic{generations, alias} }

// Index is Generations, with their work, their shard records, the phases of their tables' loads, their
// Frontier, and the end of the marking of truncated rows.
func Index(alias string) Topic { return Topic{index, alias} }

// subscriptions has a channel for each topic that somebody waits for.
type subscriptions struct {
	mutex    sync.Mutex
	channels map[Topic]chan struct{}
}

// Changed is closed at the next change of a topic. Call it before State, so that none is missed.
func (s *Store) Changed(topic Topic) <-chan struct{} {
	s.topics.mutex.Lock()
	defer s.topics.mutex.Unlock()
	if s.topics.channels[topic] == nil {
		s.topics.channels[topic] = make(chan struct{})
	}
	return s.topics.channels[topic]
}

func (s *subscriptions) notify(topics []Topic) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, topic := range topics {
		if channel := s.channels[topic]; channel != nil {
			close(channel)
			delete(s.channels, topic)
		}
	}
}

func (s *subscriptions) notifyAll() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, channel := range s.channels {
		close(channel)
	}
	clear(s.channels)
}

// changedTopics looks only at the records that the entry has touched. It may list a topic twice.
func (a *application) changedTopics() []Topic {
	was, is, topics := a.before, a.State, []Topic{Anything}
	changed := func(differs bool, these ...Topic) {
		if differs {
			topics = append(topics, these...)
		}
	}
	aliasOf := func(id model.GenerationID) string { return cmp.Or(is.Generation(id), was.Generation(id)).Alias() }

	sameSource := func(a, b *Source) bool { return a.Slot == b.Slot && a.Revision == b.Revision }
	changed(len(a.tables.touched) > 0 || a.reformatting() || was.TornDown != is.TornDown ||
		!slices.Equal(was.Released, is.Released) || !maps.EqualFunc(was.Sources, is.Sources, sameSource), Structure)
	changed(was.LastEvent != is.LastEvent || len(was.Outbox) != len(is.Outbox), Outbox)
	changed(was.HasChores() != is.HasChores(), Maintenance)
	if len(is.Chores.Truncated) < len(was.Chores.Truncated) {
		for _, u := range was.Chores.Truncated[0].Users {
			if g := is.Generation(u.Generation); g != nil {
				changed(true, Index(g.Alias()))
			}
		}
	}
	for id := range a.generations.touched {
		changed(true, Structure, VectorQueues, Index(aliasOf(id)))
		// A part matters to its generation's aliases alone.
		owner := is.Generation(cmp.Or(is.Generation(id), was.Generation(id)).Of)
		changed(owner == nil || owner.Phase.HasAliases(), Generations(aliasOf(id)))
	}
	for id := range a.Work.touched {
		changed(was.Work[id] != nil && is.Work[id] != nil && !slices.Equal(was.Work[id].Vectors, is.Work[id].Vectors), VectorQueues)
		if !reflect.DeepEqual(was.Work[id], is.Work[id]) {
			changed(true, Index(aliasOf(id)))
		}
	}
	for id := range a.Shards.touched {
		old, record := was.Shards[id], is.Shards[id]
		changed(!reflect.DeepEqual(old, record), Index(aliasOf(id)))
		changed(old.CountRequest != record.CountRequest || old.Lacking != record.Lacking, Structure)
	}
	for space := range a.Contents.touched {
		old, contents := was.Contents[space], is.Contents[space]
		if old == nil || contents == nil {
			continue
		}
		changed(old.Load.ID != contents.Load.ID || old.Load.Phase != contents.Load.Phase, Structure)
		if old.Load.Phase != contents.Load.Phase || contents.Load.Trailed && !slices.Equal(old.Load.Below, contents.Load.Below) {
			for _, g := range is.tableAt(space).users {
				changed(true, Index(g.Alias()))
			}
		}
	}
	return topics
}
