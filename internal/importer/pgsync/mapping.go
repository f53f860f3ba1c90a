package pgsync

import (
	"cmp"

	"waldex/internal/importer/draft"
)

// mappings takes the first that is given of an entry's mapping, its nodes' mappings and its mappings.
func (im *importer) mappings(entry draft.Map) {
	given, ofNodes := entry.Map("mapping"), im.nodeMapping("", entry.Map("nodes"))
	if len(given) > 0 && given.Get("dynamic_templates") == nil {
		given = draft.Map{}.With("properties", given)
	}
	for _, choice := range []draft.Entry{{Key: "mapping", Value: given}, {Key: "transform.mapping", Value: ofNodes}, {Key: "mappings", Value: entry.Map("mappings")}} {
		if mapping := choice.Value.(draft.Map); len(im.index.Mappings) == 0 {
			im.index.Mappings = mapping
		} else if len(mapping) > 0 {
			im.Lost.Addf("%s: %s, which PGSync too ignores beside the index's other mapping.", im.at(""), choice.Key)
		}
	}
	im.noteForeignTypes("", im.index.Mappings)
	switch {
	case im.index.Mappings.Get("dynamic_templates") != nil || im.index.Mappings.Get("dynamic") != nil:
		im.Differences.Addf("%s: waldex maps each column by its type, so dynamic and dynamic_templates no longer reach it. "+
			"Compare `waldex preview %[1]s --mapping` with the old mapping.", im.at(""))
	case im.db == nil:
		im.Differences.Addf("Where no mapping is given, an enum or a uuid is a keyword with no .keyword subfield, and a JSON column " +
			"cannot be searched. Import with --url, which maps both as they were.")
	default:
		im.index.MapAsGuessed(true)
	}
	im.Differences.Addf("Where no mapping is given, decimals are mapped as double, not float, and a text that looks like a date as text. " +
		"Index templates apply only if they match NAME_v1.")
	im.Differences.Addf("Times with a zone are in UTC, where PGSync uses the server's zone, and decimals keep all their digits.")
}

// nodeMapping gathers transform.mapping from a node and its children.
func (im *importer) nodeMapping(path string, node draft.Map) draft.Map {
	renames := node.Map("transform").Map("rename")
	var properties draft.Map
	for _, child := range childrenOf(node) {
		if inner := im.nodeMapping(path+labelOf(child)+".", child); inner != nil {
			properties = properties.With(labelOf(child), inner)
		}
	}
	for _, field := range node.Map("transform").Map("mapping") {
		name := cmp.Or(renames.Text(field.Key), field.Key)
		if properties.Map(name).Get("properties") != nil {
			im.Lost.Addf("%s: the mapping of that node's own fields, which PGSync too replaces with the enclosing node's.", im.at(path+name))
		}
		properties = properties.With(name, field.Value)
	}
	if properties == nil {
		return nil
	}
	return draft.Map{}.With("properties", properties)
}

func (im *importer) noteForeignTypes(path string, mapping draft.Map) {
	if c, lacks := im.Engine.Lacks(mapping.Text("type")); lacks {
		im.ToDo.Addf("%s: only %s has the type %s. Write %s. %s", im.at(path), im.Engine.Other().Title(), c.In(im.Engine.Other()), c.In(im.Engine), c.Unlike)
	}
	for _, field := range mapping.Map("properties") {
		inner, _ := field.Value.(draft.Map)
		im.noteForeignTypes(path+field.Key+".", inner)
	}
}
