package debezium

import (
	"cmp"
	"slices"
	"strings"

	"waldex/internal/importer/draft"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// Import converts connectors' configs. db is the catalog of one of their databases, or nil.
// Without an engine, the first sink decides.
func Import(files []draft.File, db draft.Database, engine model.Engine) (*draft.Config, error) {
	out := &draft.Config{Engine: engine, Heading: "Made by `waldex import debezium`. Next, run `waldex check`."}
	var sources []*source
	var sinks, strangers []*sink
	var used []*connector
	for _, file := range files {
		connectors, err := readConnectors(file)
		if err != nil {
			return nil, err
		}
		for _, c := range connectors {
			switch class := strings.ToLower(className(c.get("connector.class"))); {
			case class == "postgresconnector" || class == "postgres":
				sources = append(sources, &source{connector: c, out: out})
			case strings.HasPrefix(class, "opensearchsink") || strings.HasPrefix(class, "elasticsearchsink"):
				sinks = append(sinks, &sink{connector: c, out: out})
				out.Engine = cmp.Or(out.Engine, sinks[0].engine())
			default:
				out.Lost.Addf("%s: the whole connector, as %s is neither Debezium's for Postgres nor a sink for OpenSearch or Elasticsearch.",
					c.name, plan.Show(c.get("connector.class")))
				strangers = append(strangers, &sink{connector: c, out: out})
				continue
			}
			used = append(used, c)
		}
	}
	if len(sources) == 0 {
		return nil, &plan.Error{Message: "no file has a connector of the class io.debezium.connector.postgresql.PostgresConnector; give that one too, as it names the tables"}
	}
	addSources(out, sources, db)
	addIndexes(out, sources, sinks, strangers)
	for _, c := range used {
		if c.err != nil {
			return nil, c.err
		}
		c.noteUnread(&out.Lost)
	}
	out.Review()
	return out, nil
}

// addSources gives the catalog to the connectors of its database, or else to the first, and puts that database first.
func addSources(out *draft.Config, sources []*source, db draft.Database) {
	main := sources[max(0, slices.IndexFunc(sources, func(s *source) bool { return s.database() == db.Name() }))]
	place := func(s *source) [3]string {
		return [3]string{s.get("database.hostname"), s.get("database.port"), s.database()}
	}
	added := map[[3]string]*draft.Source{}
	for _, s := range append([]*source{main}, sources...) {
		if s.draft = added[place(s)]; s.draft == nil {
			s.draft = out.AddSource(s.database(), &draft.Source{Address: s.address()})
			added[place(s)] = s.draft
		}
		if s.address() == "" {
			out.Lost.Addf("%s: the connection, since a part of it is missing or comes from a config provider.", s.name)
		}
		// Whatever the database turns out to be called, the default of waldex_DATABASE must not be Debezium's.
		for _, taken := range []string{s.get("slot.name"), s.get("publication.name")} {
			if strings.HasPrefix(taken, "waldex_") {
				s.draft.Slot = "search_" + taken[len("waldex_"):]
			}
		}
	}
	out.UseCatalog(db, main.database())
	out.ToDo.Addf("Set $DATABASE_URL to the URL with the password, or set $PGPASSWORD.")
}

func addIndexes(out *draft.Config, sources []*source, sinks, strangers []*sink) {
	var topics []string
	for _, sink := range sinks {
		sink.connect()
		topics = append(topics, sink.list("topics")...)
	}
	if len(sinks) == 0 {
		out.ToDo.Addf("No sink was given, so each table has an index named after its topic, with the row as the document. Rename, drop and embed as your consumer does.")
	}
	var indexes []*draft.Index
	from := map[*draft.Index]*source{}
	for _, s := range sources {
		s.noteBehaviour()
		var unused []string
		for _, table := range s.tables(topics) {
			r := s.record(table)
			s.transform(out, r)
			if len(sinks) == 0 {
				r.stopAtStrangers(strangers)
			}
			made := r.indexes(sinks)
			if len(made) == 0 {
				unused = append(unused, table.Schema+"."+table.Name)
			}
			for _, index := range made {
				indexes, from[index] = append(indexes, index), s
			}
		}
		if len(unused) > 0 {
			out.Lost.Addf("%s: tables whose records reach none of the given sinks: %s.", s.name, draft.Names(unused))
		}
	}
	for _, sink := range sinks {
		sink.noteUnfed()
	}
	shareNames(out, indexes)
	for _, index := range indexes {
		if wanted := index.Name; !out.AddIndex(index) {
			out.Lost.Addf("The index name %s, which is taken or is not valid here. That index is %s.", plan.Show(wanted), index.Name)
		}
		if index.Off != "" {
			out.Lost.Addf("%s, which is commented out: %s", index.Name, index.Off)
			continue
		}
		index.MapAsGuessed(false)
		from[index].noteValues(index)
	}
}

// stopAtStrangers covers a sink of another class, which may be the one that feeds the old index.
func (r *record) stopAtStrangers(strangers []*sink) {
	for _, s := range strangers {
		if s.takes(r.topic) || s.err != nil {
			r.stop("%s reads the topic of %s, and may hide columns or rows. If it does not feed the old index, import without it.", s.name, r.table)
		}
	}
}

func (r *record) indexes(sinks []*sink) []*draft.Index {
	var indexes []*draft.Index
	if len(sinks) == 0 && r.topic != "" {
		indexes = append(indexes, r.index(""))
		for _, field := range r.key.List {
			indexes[0].ID = append(indexes[0].ID, field.Column)
		}
		if slices.ContainsFunc(r.key.List, func(f draft.Field) bool { return !asItIs(f) }) {
			indexes[0].ID = nil
		}
		if indexes[0].ID == nil && !r.key.Rest {
			r.checkID()
		}
		r.withholdIfInDoubt(indexes[0])
	}
	for _, sink := range sinks {
		if r.topic == "" || !sink.takes(r.topic) {
			continue
		}
		if index := sink.index(*r); index != nil {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// shareNames turns an index that several tables were routed to into an alias over an index for each.
func shareNames(out *draft.Config, indexes []*draft.Index) {
	count := map[string]int{}
	for _, index := range indexes {
		count[index.Name]++
	}
	for _, index := range indexes {
		if shared := index.Name; count[shared] > 1 {
			index.Name, index.Aliases = shared+"-"+strings.ToLower(index.Table.Name), []string{shared}
			out.Differences.Addf("%s: several tables went to this index. Each now has its own, and %[1]s is an alias over them, so rows with one id "+
				"no longer replace each other and a GET by id must name the table's index.", shared)
			out.ToDo.Addf("%s: `waldex swap --replace` does not take a shared alias from an index. At the cut-over, remove the old index and add "+
				"the alias to the new ones in one call of _aliases.", shared)
		}
	}
}
