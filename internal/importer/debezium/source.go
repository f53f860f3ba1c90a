package debezium

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"waldex/internal/importer/draft"
	"waldex/internal/plan"
)

// source is a Postgres connector.
type source struct {
	*connector
	out   *draft.Config
	draft *draft.Source
}

// record describes what a table's rows look like at one point of the pipeline.
type record struct {
	source *source
	table  plan.TableName
	topic  string
	value  draft.Fields
	// key is the key's fields. It has Rest for a primary key that is not known.
	key draft.Fields
	// bareKey is set once the key is its one field, and bareValue once the row is out of Debezium's envelope.
	bareKey, bareValue bool
	// deletesLost is set once something keeps deletes from the sink.
	deletesLost bool
	// where is the publication's row filter, which reads whereColumns.
	where        string
	whereColumns []string
	// added are the fields that Debezium adds to the row, and delimiter is that of a Flatten.
	added     []string
	delimiter string
	// dated is set once the topic has a time in it, so that topic is only a part of it.
	dated bool
	// doubts are why the pipeline may have hidden more than the record says, and
	// fieldsUnknown is set if that may be any field.
	doubts        []string
	fieldsUnknown bool
}

func (s *source) database() string { return s.get("database.dbname") }

// address is the connection without its password, or "" if a part is not known.
func (s *source) address() string {
	host, port, user := s.get("database.hostname"), cmp.Or(s.get("database.port"), "5432"), s.get("database.user")
	if !hostName.MatchString(host) || strings.Contains(port+user+s.database(), "${") {
		return ""
	}
	address := url.URL{Scheme: "postgres", Host: net.JoinHostPort(host, port), Path: "/" + s.database()}
	if user != "" {
		address.User = url.User(user)
	}
	options := url.Values{}
	for _, option := range []string{"sslmode", "sslrootcert", "sslcert", "sslkey"} {
		if value := s.get("database." + option); strings.Contains(value, "${") {
			return ""
		} else if value != "" {
			options.Set(option, value)
		}
	}
	address.RawQuery = options.Encode()
	return draft.PostgresAddress(address.String())
}

var (
	hostName   = regexp.MustCompile(`^([\w.-]+|[\da-fA-F:]+)$`)
	notInTopic = regexp.MustCompile(`[^A-Za-z0-9._-]`)
)

func (s *source) topicPrefix() string {
	return s.plain("topic.prefix", "database.server.name") + s.delimiter()
}

func (s *source) delimiter() string { return cmp.Or(s.plain("topic.delimiter"), ".") }

// tables lists what the connector captures: from the catalog, or else as its lists and the sinks' topics spell it out.
func (s *source) tables(topics []string) []plan.TableName {
	schemas, tables := s.filter("schema"), s.filter("table")
	var names []plan.TableName
	add := func(schema, table string) {
		name := plan.TableName{Schema: schema, Name: table}
		if schemas.admits(schema) && tables.admits(schema+"."+table) && !slices.Contains(names, name) &&
			!strings.EqualFold(schema+"."+table, s.get("signal.data.collection")) {
			names = append(names, name)
		}
	}
	if db := s.draft.Database; db != nil {
		var all []string
		for _, table := range db {
			if all = append(all, table.Schema+"."+table.Name); table.Stored {
				add(table.Schema, table.Name)
			}
		}
		for _, p := range tables.include {
			if !slices.ContainsFunc(all, p.matches) {
				s.out.Lost.Addf("%s: %s in table.include.list, which matches no table of the database.", s.name, plan.Show(p.source))
			}
		}
		return names
	}
	open := tables.include == nil
	for _, p := range tables.include {
		for _, name := range p.spell() {
			if schema, table, qualified := strings.Cut(name, "."); qualified && !strings.Contains(name, wildcard) {
				add(schema, table)
			} else {
				open = true
			}
		}
	}
	if open {
		for _, topic := range topics {
			if rest, ours := strings.CutPrefix(topic, s.topicPrefix()); ours && strings.Contains(rest, s.delimiter()) {
				schema, table, _ := strings.Cut(rest, s.delimiter())
				add(schema, table)
			}
		}
		s.out.Lost.Addf("%s: tables that neither table.include.list nor a sink's topics spell out. Import with --url to find them.", s.name)
	}
	return names
}

// record describes a table's rows as the connector emits them, before its transforms.
func (s *source) record(name plan.TableName) *record {
	db, qualified := s.draft.Database, name.Schema+"."+name.Name
	table := db.Find(name)
	r := &record{source: s, table: db.Shorten(name.Schema, name.Name), value: draft.AllColumns(table), key: draft.AllColumns(table)}
	r.topic = notInTopic.ReplaceAllString(s.topicPrefix()+name.Schema+s.delimiter()+name.Name, "_")
	r.deletesLost = slices.Contains(s.list("skipped.operations"), "d")
	if custom := s.keyColumns(qualified, r.key); custom != nil {
		r.key.Keep(custom)
	} else if table != nil {
		r.key.Keep(draft.ColumnNames(table, table.PrimaryKey))
	}
	s.followPublication(table, r)
	s.followSnapshot(qualified, r)
	columns := s.filter("column")
	if columns.include != nil && (table != nil || !columns.include.takeAllOf(qualified)) {
		r.value.Keep(s.columns("column.include.list", columns.include, qualified, r))
	}
	for _, column := range s.columns("column.exclude.list", columns.exclude, qualified, r) {
		r.value.Drop(column)
	}
	s.dropUnknownTypes(r)
	s.mask(qualified, r)
	s.adjustNames(r)
	return r
}

// columns finds the record's columns that a list matches. Where only the catalog could tell, the
// record is stopped, since a guess might index what the list is there to hide.
func (s *source) columns(key string, list patterns, table string, r *record) []string {
	var names []string
	if s.draft.Database == nil {
		names, complete := list.columnsOf(table)
		if !complete {
			r.stop("Only the catalog can tell which columns of %s match %s. Import with --url.", r.table, key)
		}
		return names
	}
	for _, field := range r.value.List {
		if list.match(table + "." + field.Name) {
			names = append(names, field.Name)
		}
	}
	return names
}

// keyColumns reads message.key.columns, and gives nil if that leaves the table its primary key.
func (s *source) keyColumns(table string, all draft.Fields) []string {
	const key = "message.key.columns"
	var names []string
	for _, entry := range split(s.plain(key), ";") {
		tables, columns, _ := strings.Cut(entry, ":")
		if !s.pattern(key, strings.TrimSpace(tables), "(?i)").matches(table) {
			continue
		}
		for _, column := range split(columns, ",") {
			p := s.pattern(key, column, "(?i)")
			for _, field := range all.List {
				if p.matches(field.Name) {
					names = append(names, field.Name)
				}
			}
			if all.Rest && strings.Contains(strings.Join(p.spell(), ""), wildcard) {
				s.failf("only the catalog can tell which columns match %s; import with --url", key)
			} else if all.Rest {
				names = append(names, p.spell()...)
			}
		}
	}
	return names
}

var maskKey = regexp.MustCompile(`^column\.(?:(mask\.with|truncate\.to)\.(\d{1,9})\.chars|(?:mask|truncate)\..*)$`)

func (s *source) mask(table string, r *record) {
	for _, setting := range s.settings {
		parts := maskKey.FindStringSubmatch(setting.key)
		if parts == nil {
			continue
		}
		// The salt of a hash is in its key, which is therefore never shown.
		shown := "column.mask.hash"
		if parts[1] != "" {
			shown = setting.key
		}
		setting.read = true
		if provided.MatchString(setting.value) {
			s.failf("%s comes from a config provider; write its value in the file", shown)
		}
		for _, name := range s.columns(shown, s.patternsIn(shown, setting.value), table, r) {
			field, found := r.value.Get(name)
			length, _ := strconv.Atoi(parts[2])
			switch {
			case !found:
				continue
			case field.Type != nil && !field.Is(plan.Text, plan.Enum, plan.Other, plan.JSON):
				r.value.Drop(name)
				s.out.Lost.Addf("%s: %s.%s, which is under %s and is no text. That field is left out.", s.name, r.table, plan.Show(name), shown)
				continue
			case parts[1] == "":
				r.value.Drop(name)
				s.out.Lost.Addf("%s: the salted hash of %s.%s. That field is left out.", s.name, r.table, plan.Show(name))
				continue
			case parts[1] == "mask.with":
				field.Expression = fmt.Sprintf(`repeat("*", %d)`, length)
			case field.Is(plan.JSON):
				field.Expression = fmt.Sprintf("toJSON(%s)[:%d]", field.Value(), length)
			default:
				field.Expression = fmt.Sprintf("%s[:%d]", field.Value(), length)
			}
			field.Type = &plan.Type{Class: plan.Text}
			r.value.Set(field)
		}
	}
}

// noteBehaviour covers the settings that decide which changes are sent.
func (s *source) noteBehaviour() {
	slot, publication := cmp.Or(s.get("slot.name"), "debezium"), cmp.Or(s.get("publication.name"), "dbz_publication")
	s.out.Lost.Addf("%s: the slot %s and the publication %s, which stay Debezium's. waldex makes its own. "+
		"Drop them once the connector is deleted, as an unread slot holds WAL until the disk is full.", s.name, plan.Show(slot), plan.Show(publication))
	if s.filter("message.prefix").admits("waldex") {
		s.out.ToDo.Addf("%s: before waldex runs, add waldex to message.prefix.exclude.list. waldex writes logical decoding messages with that prefix. "+
			"Debezium sends them to the topic %smessage, and stops if it may not, or if a transform fails on them.", s.name, s.topicPrefix())
	}
	switch skipped := s.plain("skipped.operations"); {
	case skipped == "":
		s.out.Differences.Addf("%s: TRUNCATE now empties the index. Debezium skips it by default.", s.name)
	case skipped != "none":
		s.out.Differences.Addf("%s: skipped.operations is not carried over. Every insert, update, delete and truncate reaches the index.", s.name)
	}
	if mode := strings.ToLower(s.get("snapshot.mode")); !slices.Contains([]string{"", "initial", "always", "when_needed", "exported"}, mode) {
		s.out.Differences.Addf("%s: whatever snapshot.mode says, waldex loads every row and then follows the changes.", s.name)
	}
}
