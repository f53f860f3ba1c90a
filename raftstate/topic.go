package raftstate

import (
	"maps"
	"reflect"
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
	generations
	index
)

var (
	// Anything changes with every entry.
	Anything = Topic{kind: anything}
	// Structure is the format, the layout, the phase and id of each load, and the slot and
	// revision of each source: all but the progress of work.
	Structure = Topic{kind: structure}
)

// Generations is the records of an alias's generations, on all targets.
func Generations(alias string) Topic { return Topic{generations, alias} }

// Index is Generations, with their work, their shard records and the phases of their tables' loads.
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

func (s *subscriptions) announce(changed func(Topic) bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	maps.DeleteFunc(s.channels, func(topic Topic, channel chan struct{}) bool {
		if !changed(topic) {
			return false
		}
		close(channel)
		return true
	})
}

// changedTopics gives a test for the topics in which two states differ.
func changedTopics(was, is *State) func(Topic) bool {
	sameLoad := func(a, b *Contents) bool { return a.Load.ID == b.Load.ID && a.Load.Phase == b.Load.Phase }
	sameSource := func(a, b *Source) bool { return a.Slot == b.Slot && a.Revision == b.Revision }
	restructured := was.Layout != is.Layout || !maps.EqualFunc(was.Contents, is.Contents, sameLoad) || !maps.EqualFunc(was.Sources, is.Sources, sameSource)
	changed := map[Topic]bool{Anything: true, Structure: restructured}
	for _, g := range is.Generations {
		changed[Index(g.Alias())] = changed[Index(g.Alias())] || !reflect.DeepEqual(was.Work[g.ID], is.Work[g.ID])
		if was.Layout != is.Layout && !model.SameJSON(was.Generation(g.ID), g) {
			changed[Generations(g.Alias())] = true
		}
	}
	for _, g := range was.Generations {
		if is.Generation(g.ID) == nil {
			changed[Generations(g.Alias())] = true
		}
	}
	return func(topic Topic) bool { return changed[topic] || topic.kind == index && restructured }
}
