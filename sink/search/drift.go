package search

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sort"
	"strings"
	"time"

	"waldex/sink"
)

// namesRoom keeps a list of names within the 4 KB that OpenSearch allows a request's first line.
const namesRoom = 3000

// Drifted describes all the indexes at once, and works out for each generation what
// Examine and Point would. A closed index counts as drifted.
func (c *Cluster) Drifted(ctx context.Context, wanted []sink.Wanted) (drifted []bool, err error) {
	defer public(&err, "examine the indexes")
	var names []string
	for _, w := range wanted {
		names = append(names, w.Name()+"*") // with its private aliases
		if w.Aliases != nil {
			names = append(names, pointedNames(w.Generation)...)
		}
	}
	all := map[string]*description{}
	err = c.askAbout(names, func(list string) error {
		some, err := c.describeWith(ctx, list, "&expand_wildcards=all")
		maps.Copy(all, some)
		return err
	})
	if err != nil {
		return nil, err
	}
	found := newListing(all)
	for _, w := range wanted {
		drifted = append(drifted, c.drifted(w, found))
	}
	return drifted, nil
}

func (c *Cluster) drifted(w sink.Wanted, found listing) bool {
	gen := w.Generation
	indexes := found.matching(inspectedNames(gen))
	index := indexes[gen.Name()]
	if !index.belongsTo(gen) || index.identity() != gen.Identity || index.closed() {
		return true
	}
	if len(aliasRepairs(gen, indexes)) > 0 || index.stamp.Format < formatOf(gen) || c.leftForgetting(gen, index) {
		return true
	}
	if w.Aliases == nil {
		return false
	}
	p := &pointing{Aliases: *w.Aliases, gen: gen, indexes: found.matching(pointedNames(gen))}
	taken, err := p.plan()
	return err != nil || taken > 0 || len(p.actions) > 0
}

// listing answers as describe would, from the reply to a wider question.
type listing struct {
	indexes map[string]*description
	// holders has the indexes behind each name of an index or an alias, and names its keys in order.
	holders map[string][]string
	names   []string
}

func newListing(indexes map[string]*description) listing {
	holders := map[string][]string{}
	for name, index := range indexes {
		holders[name] = append(holders[name], name)
		for alias := range index.Aliases {
			holders[alias] = append(holders[alias], name)
		}
	}
	return listing{indexes, holders, slices.Sorted(maps.Keys(holders))}
}

func (l listing) matching(patterns []string) map[string]*description {
	matches := map[string]*description{}
	for _, pattern := range patterns {
		prefix, _, wild := strings.Cut(pattern, "*")
		at, _ := slices.BinarySearch(l.names, prefix)
		for _, name := range l.names[at:] {
			if name != pattern && (!wild || !strings.HasPrefix(name, prefix)) {
				break
			}
			for _, holder := range l.holders[name] {
				// A wildcard finds no closed index.
				if index := l.indexes[holder]; !wild || matchesPattern(pattern, name) && !index.closed() {
					matches[holder] = index
				}
			}
		}
	}
	return matches
}

// askAbout calls ask once, with a list of patterns that covers the names. Where they are
// too many for a request, the patterns may cover other indexes too. If the role may not
// see those, or the reply is too long, it asks about the names themselves, in parts.
func (c *Cluster) askAbout(names []string, ask func(list string) error) error {
	const longestName = 255
	names = cover(names, longestName)
	if !fits(names) && !c.exactNames.fresh() {
		length := sort.Search(longestName, func(length int) bool { return !fits(cover(names, length+1)) })
		err := ask(strings.Join(cover(names, length), ","))
		r, isRefusal := errors.AsType[*refusal](err)
		if !errors.Is(err, errGarbled) && (!isRefusal || r.status >= http.StatusRequestTimeout) {
			return err
		}
		c.exactNames.renew(time.Hour)
	}
	return inParts(names, ask)
}

// inParts gives ask the names in as few lists as fit into a request's path.
func inParts(names []string, ask func(list string) error) error {
	for len(names) > 0 {
		n := max(1, sort.Search(len(names), func(i int) bool { return !fits(names[:i+1]) }))
		if err := ask(strings.Join(names[:n], ",")); err != nil {
			return err
		}
		names = names[n:]
	}
	return nil
}

func fits(names []string) bool { return len(pathOf(strings.Join(names, ","))) <= namesRoom }

// cover gives patterns of at most length characters and a star that match all that the
// given ones do, and leaves out those that another covers.
func cover(patterns []string, length int) []string {
	var cut []string
	for _, pattern := range patterns {
		if runes := []rune(pattern); len(runes) > length {
			pattern = strings.TrimRight(string(runes[:length]), "*") + "*"
		}
		cut = append(cut, pattern)
	}
	slices.Sort(cut)
	var covering []string
	for _, pattern := range slices.Compact(cut) {
		// A star sorts before letters and digits, so a pattern comes just before those that it covers.
		if n := len(covering); n == 0 || !strings.HasSuffix(covering[n-1], "*") || !strings.HasPrefix(pattern, strings.TrimSuffix(covering[n-1], "*")) {
			covering = append(covering, pattern)
		}
	}
	return covering
}
