package config

import (
	"slices"

	"waldex/internal/plan"
)

// Diff gives the lines in which two definitions differ as Show writes them. Each starts
// with "- ", "+ ", or two spaces for a key that leads there. Either may be nil.
func Diff(was, is *plan.Definition) []string {
	return diffEntries(writtenIndex(was).entries, writtenIndex(is).entries, "")
}

func diffEntries(was, is []entry, indent string) (lines []string) {
	side := func(sign string, e entry) { lines = append(lines, prefixed(sign+indent, entryLines(e))...) }
	find := func(entries []entry, e entry) int {
		return slices.IndexFunc(entries, func(other entry) bool { return other.key == e.key })
	}
	// An entry that has moved up is removed in one place and added in another.
	for _, next := range is {
		at := find(was, next)
		if at < 0 {
			side("+ ", next)
			continue
		}
		for _, gone := range was[:at] {
			side("- ", gone)
		}
		lines, was = append(lines, diffEntry(was[at], next, indent)...), was[at+1:]
	}
	for _, gone := range was {
		side("- ", gone)
	}
	return lines
}

func diffEntry(was, is entry, indent string) []string {
	before, after := prefixed(indent, entryLines(was)), prefixed(indent, entryLines(is))
	if slices.Equal(before, after) {
		return nil
	}
	if isBlock(was) && isBlock(is) {
		return append([]string{"  " + after[0]}, diffEntries(was.value.entries, is.value.entries, indent+"  ")...)
	}
	// A text of several lines, such as a query, keeps the lines that stay at its ends.
	head, tail, shorter := 0, 0, min(len(before), len(after))
	for head < shorter && before[head] == after[head] {
		head++
	}
	for head+tail < shorter && before[len(before)-1-tail] == after[len(after)-1-tail] {
		tail++
	}
	return slices.Concat(
		prefixed("  ", after[:head]), prefixed("- ", before[head:len(before)-tail]),
		prefixed("+ ", after[head:len(after)-tail]), prefixed("  ", after[len(after)-tail:]),
	)
}
