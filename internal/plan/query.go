package plan

// QueryKeys is the most keys that an index's query is asked for at once.
const QueryKeys = 500

// query plans a root whose documents come from SQL, and gives their fields.
func (s *site) query() ([]member, error) {
	sql, primaryKey := s.def.Query, s.table.primaryKey()
	if len(primaryKey) != 1 {
		return nil, s.errorf(sql.At, "query takes the keys as one array, $1, so it needs a table whose primary key is one column; "+
			"that of %s has %d", s.table, len(primaryKey))
	}
	key := s.table.Column(primaryKey[0])
	if err := s.useScalar(sql.At, key, "the key of "+s.table.String()); err != nil {
		return nil, err
	}
	result := s.catalogs[s.table.ID.Source].Queries[sql.Text]
	returned := columnNamed(result.Columns, key.Name)
	switch {
	case result.Error != "":
		return nil, s.errorf(sql.At, "query: %s", result.Error)
	case returned == nil:
		return nil, s.errorf(sql.At, "query must return the primary key under its own name; add a column named %s", Show(key.Name))
	case returned.Type.Class != key.Type.Class || returned.Type.KeyKind() != key.Type.KeyKind():
		return nil, s.errorf(sql.At, "query returns %s, but the primary key is %s; return it without a cast", returned.described(), key.described())
	}
	var members []member
	for i := range result.Columns {
		column := &result.Columns[i]
		if memberNamed(members, column.Name) != nil {
			return nil, s.errorf(sql.At, "query returns two columns named %s; rename one with AS", Show(column.Name))
		}
		m := member{name: column.Name, at: sql.At, mapping: typeMapping(column.Type)}
		m.mapping.origin = "column " + column.described() + " of the query"
		members = append(members, m)
	}
	if s.earlier != nil {
		for _, was := range s.earlier.Query.Columns {
			m := memberNamed(members, was.Name)
			if m == nil {
				return nil, s.errorf(sql.At, "query no longer returns the column %s", Show(was.Name))
			}
			m.mapping.was = typeMapping(was.Type)
		}
	}
	s.index.Query = &Query{SQL: sql.Text, Key: key.asText(), Columns: result.Columns, KeyColumn: returned.Num}
	s.index.Edges[s.edge].AnyChange = true
	return members, s.watch(s.def.Embeds)
}

func (s *site) watch(watches []*Embed) error {
	for _, watch := range watches {
		var edges Node
		own, err := s.attach("watch", watch, &edges)
		if err != nil {
			return err
		}
		s.index.Edges[own.edge].AnyChange = watch.All
		if edges.Through != 0 {
			s.index.Edges[edges.Through].AnyChange = watch.All
		}
		for _, ref := range watch.Columns {
			column, err := own.column(ref.Column)
			if err == nil {
				err = own.use(ref.Column.At, column)
			}
			if err != nil {
				return err
			}
		}
		if err := own.watch(watch.Embeds); err != nil {
			return err
		}
	}
	return nil
}
