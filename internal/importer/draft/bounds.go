package draft

import (
	"regexp"
	"slices"
	"strings"

	"waldex/internal/model"
)

// maxAverage is the most rows that a list may be expected to have.
const maxAverage = 100

func lastWord(choices string) *regexp.Regexp {
	return regexp.MustCompile(`(^|_)(` + choices + `)(s|es)?$`)
}

// The sorts of tables, by the last word of their names.
var (
	// Rows of logs, responses and traffic pile up for as long as their parent lives.
	logs      = lastWord(`event|log|logentry|audit|history|histories|version|revision|edit|activity|activities|notification|session`)
	responses = lastWord(`comment|reply|replies|review|like|vote|rating|follow|follower|favou?rite|reaction|star|share`)
	traffic   = lastWord(`message|order|payment|transaction|invoice|view|visit|click|bookmark|subscription|reading|metric`)

	people = lastWord(`user|account|member|profile|customer|person|people`)
	// credits are the few people whom a row names.
	credits = lastWord(`author|owner|editor|assignee|maintainer`)
	// terms classify the rows of other tables: a row has few of them, and each has many rows.
	terms = lastWord(`tag|label|category|categories|topic|genre|skill|language`)

	// discreet tables give something away even by their counts.
	discreet = anyWord(`block|mute|ban|report|warning|moderation|appeal|login|oauth|identities|backup|(account|user)_note`)
)

func endsIn(sort *regexp.Regexp, table *Table) bool { return sort.MatchString(words(table.Name)) }

// interest ranks the tables that a searcher may want counted.
func interest(table *Table) int {
	if endsIn(responses, table) {
		return 1
	}
	return 0
}

// bounded reports whether a parent is taken to have few children. far is where they lead on to, if theirs is a
// join table. No catalog tells that for sure, so a list is taken only where something speaks for it.
func (d Database) bounded(key relation, far *Table) bool {
	root, child := key.parent, key.child
	switch {
	case key.unique():
		return true
	case child == root, root.Rows > 0 && child.Rows/root.Rows > maxAverage:
		return false
	case far != nil && endsIn(terms, far):
		return true
	case endsIn(logs, child), endsIn(responses, child), endsIn(traffic, child), endsIn(people, root):
		return false
	case far != nil:
		return !endsIn(terms, root) && (!endsIn(people, far) || endsIn(credits, child))
	}
	// A key that goes on with a time or a person has no end.
	endless := func(num model.ColumnNum) bool {
		return child.Column(num).Type.KeyKind() == model.TimeKey || !endsIn(credits, child) &&
			slices.ContainsFunc(d.relations(child), func(other relation) bool {
				return other.parent != nil && slices.Contains(other.columns, num) && endsIn(people, other.parent)
			})
	}
	extended := false
	for _, unique := range child.Uniques {
		if others := without(unique, key.own()); len(unique)-len(others) == len(key.own()) {
			if slices.ContainsFunc(others, endless) {
				return false
			}
			extended = true
		}
	}
	return extended || strings.HasPrefix(words(child.Name), singular(words(root.Name)))
}

func singular(name string) string {
	for _, ending := range [][2]string{{"ies", "y"}, {"sses", "ss"}, {"tuses", "tus"}, {"xes", "x"}, {"ches", "ch"}, {"ss", "ss"}, {"s", ""}} {
		if stem, found := strings.CutSuffix(name, ending[0]); found {
			return stem + ending[1]
		}
	}
	return name
}
