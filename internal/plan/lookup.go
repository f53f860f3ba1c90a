package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"waldex/internal/expression"
	"waldex/internal/model"
)

// Lookup is a way to find rows of a table: by the values of some columns, by
// document id, or, with neither, all of them.
type Lookup struct {
	Table   model.TableID `json:"table"`
	Columns []KeyColumn   `json:"columns,omitempty"`
	// ID makes the key Key.AppendText of the row's document id.
	ID *IDFormat `json:"id,omitempty"`
	// When leaves a row without a key unless it is true.
	When *RowExpression `json:"when,omitempty" format:"2"`
}

// KeyColumn is one value of a lookup. Both ends of a join have the same Kind and
// Folding, except that char(n) is padded also where it meets text.
type KeyColumn struct {
	Num  model.ColumnNum `json:"num"`
	Kind model.KeyKind   `json:"kind"`
	// Folding is for a FoldedKey.
	Folding model.Folding `json:"folding,omitzero" format:"2"`
	// Elements is set on an array column that joins by each of its elements. At
	// most one column of a lookup has it.
	Elements bool `json:"elements,omitempty"`
	// Expression gives a value of Type in place of the column Num.
	Expression *RowExpression `json:"expression,omitempty" format:"2"`
	Type       *Type          `json:"type,omitempty" format:"2"`
	Cast       Cast           `json:"cast,omitempty" format:"2"`
}

// Cast is what Postgres does to a value before it compares it with one of another type.
type Cast string

// The casts.
const (
	CharToText     Cast = "char_to_text"
	NumberToDouble Cast = "number_to_double"
	RealToDouble   Cast = "real_to_double"
)

// ToDouble reports whether values are compared as double precision.
func (c Cast) ToDouble() bool { return c == NumberToDouble || c == RealToDouble }

func (c Cast) of(value model.Value) model.Value {
	if c == "" || !value.Joins() {
		return value
	}
	if c == CharToText {
		return append(slices.Clip(bytes.TrimRight(value[:len(value)-1], " ")), '"')
	}
	bits := 64
	if c == RealToDouble {
		bits = 32
	}
	// NaN and the infinities are in quotes, and stay.
	if number, err := strconv.ParseFloat(string(value), bits); err == nil {
		return strconv.AppendFloat(nil, number, 'f', -1, 64)
	}
	return value
}

// Append adds one of the column's values to a key.
func (c *KeyColumn) Append(key model.Key, value model.Value) model.Key {
	return key.AppendFolded(c.Kind, c.Folding, value)
}

// value gives nil if an expression fails.
func (c *KeyColumn) value(row model.Row) model.Value {
	if c.Expression == nil {
		return row.Get(c.Num)
	}
	if value, err := c.Expression.value(row, expression.CompileForJoin); err == nil {
		return value
	}
	return nil
}

func (c KeyColumn) equal(other KeyColumn) bool {
	return c == other || c.Expression != nil && other.Expression != nil && model.SameJSON(c, other)
}

// Equal reports whether both find the same rows by the same keys.
func (l *Lookup) Equal(other *Lookup) bool {
	if l.ID != nil && other.ID != nil {
		return l.Table == other.Table && l.ID.equal(other.ID)
	}
	return len(l.Columns) == len(other.Columns) && l.PrefixOf(other)
}

// PrefixOf reports whether a row's key by l starts its key by other.
func (l *Lookup) PrefixOf(other *Lookup) bool {
	return l.Table == other.Table && l.ID == nil && other.ID == nil &&
		len(l.Columns) <= len(other.Columns) && slices.EqualFunc(l.Columns, other.Columns[:len(l.Columns)], KeyColumn.equal) &&
		(l.When == other.When || model.SameJSON(l.When, other.When))
}

// Evaluated reports whether the key has an expression in it.
func (l *Lookup) Evaluated() bool {
	return slices.ContainsFunc(l.Columns, func(c KeyColumn) bool { return c.Expression != nil })
}

// Direct reports whether every row's key is made of its columns as they are.
func (l *Lookup) Direct() bool {
	return l.When == nil && !slices.ContainsFunc(l.Columns, func(c KeyColumn) bool { return c.Expression != nil || c.Cast != "" })
}

// Reads lists the columns that decide a row's keys, ascending.
func (l *Lookup) Reads() []model.ColumnNum {
	columns := l.When.Reads()
	for _, column := range l.Columns {
		if column.Expression == nil {
			columns = append(columns, column.Num)
		}
		columns = append(columns, column.Expression.Reads()...)
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

func (l *Lookup) admits(row model.Row) bool {
	if l.When == nil {
		return true
	}
	matches, err := l.When.Matches(row, nil)
	return matches && err == nil
}

// AppendKey adds the row's key by a lookup that has no Elements column. It reports
// false if the row joins nothing: When is not true, or a value is NULL, absent or fails.
func (l *Lookup) AppendKey(key model.Key, row model.Row) (model.Key, bool) {
	if l.ID != nil {
		return key.AppendText(string(l.ID.Of(row))), true
	}
	if !l.admits(row) {
		return key, false
	}
	for i := range l.Columns {
		column := &l.Columns[i]
		value := column.value(row)
		if !value.Joins() {
			return key, false
		}
		key = column.Append(key, column.Cast.of(value))
	}
	return key, true
}

// Multiple reports whether a row can have several keys, so that only Probes serves.
func (l *Lookup) Multiple() bool {
	return slices.ContainsFunc(l.Columns, func(c KeyColumn) bool { return c.Elements })
}

// Probes gives the row's distinct keys by columns, in order: none if it joins
// nothing, and one for each element of an Elements column.
func (l *Lookup) Probes(row model.Row) []model.Probe {
	if !l.admits(row) {
		return nil
	}
	probes := []model.Probe{{}}
	for i := range l.Columns {
		column := &l.Columns[i]
		values := []model.Value{column.value(row)}
		if column.Elements {
			values = elements(nil, values[0])
		}
		var longer []model.Probe
		for _, probe := range probes {
			for place, value := range values {
				if !value.Joins() {
					continue
				}
				value = column.Cast.of(value)
				longer = append(longer, model.Probe{
					Key:    column.Append(slices.Clip(probe.Key), value),
					Values: append(slices.Clip(probe.Values), value),
					Place:  probe.Place + place,
				})
			}
		}
		probes = longer
	}
	slices.SortFunc(probes, func(a, b model.Probe) int { return cmp.Or(bytes.Compare(a.Key, b.Key), a.Place-b.Place) })
	return slices.CompactFunc(probes, func(a, b model.Probe) bool { return bytes.Equal(a.Key, b.Key) })
}

// elements flattens an array of any number of dimensions, as = ANY does.
func elements(all []model.Value, value model.Value) []model.Value {
	var items []json.RawMessage
	if len(value) == 0 || value[0] != '[' || json.Unmarshal(value, &items) != nil {
		return append(all, value)
	}
	for _, item := range items {
		all = elements(all, model.Value(item))
	}
	return all
}

// IDFormat makes a document id of a root row.
type IDFormat struct {
	Columns []TextColumn `json:"columns"`
	// Literals are a template's text before, between and after Columns. Without
	// them, several columns are escaped and joined with |.
	Literals []string `json:"literals,omitempty"`
	// RowKey is the table's identity, which names a row that has no id.
	RowKey []TextColumn `json:"row_key"`
	// Tenant comes before that, and before an id that has no Literals.
	Tenant string `json:"tenant,omitempty" format:"2"`
}

var escapeID = strings.NewReplacer(`\`, `\\`, `|`, `\|`)

// longestID keeps a page of rejects, which are known by their ids, within an entry
// of the log. It is well above what OpenSearch takes.
const longestID = 2048

// Of gives the row's id, which is model.Unnamed if it would be NULL, empty or far too long.
func (f *IDFormat) Of(row model.Row) model.DocumentID {
	if id, ok := joinText(f.Columns, f.Literals, row); ok && id != "" && len(id) <= longestID {
		if f.Literals == nil {
			id = f.Tenant + id
		}
		return model.DocumentID(id)
	}
	key, _ := joinText(f.RowKey, nil, row)
	return model.Unnamed(f.Tenant + key)
}

// Lack says why a row's id is model.Unnamed.
func (f *IDFormat) Lack(row model.Row) string {
	switch id, ok := joinText(f.Columns, f.Literals, row); {
	case !ok:
		return "a column of its id is NULL"
	case id == "":
		return "the column of its id is empty, and a search engine takes no empty id"
	}
	return "its id would be longer than " + strconv.Itoa(longestID) + " bytes"
}

func (f *IDFormat) equal(other *IDFormat) bool {
	return slices.Equal(f.Columns, other.Columns) && slices.Equal(f.Literals, other.Literals) &&
		slices.Equal(f.RowKey, other.RowKey) && f.Tenant == other.Tenant
}

func joinText(columns []TextColumn, literals []string, row model.Row) (string, bool) {
	if len(columns) == 1 && literals == nil {
		return columns[0].Text(row)
	}
	var id strings.Builder
	for i, column := range columns {
		text, ok := column.Text(row)
		switch {
		case !ok:
			return "", false
		case literals != nil:
			id.WriteString(literals[i] + text)
		case i > 0:
			id.WriteString("|" + escapeID.Replace(text))
		default:
			id.WriteString(escapeID.Replace(text))
		}
	}
	if literals != nil {
		id.WriteString(literals[len(columns)])
	}
	return id.String(), true
}

// TextColumn is a scalar column that is read as Postgres text.
type TextColumn struct {
	Num   model.ColumnNum `json:"num"`
	Class Class           `json:"class"`
	// Padded is set for char(n), whose cast to text drops trailing spaces.
	Padded bool `json:"padded,omitempty"`
	// Real is set for float4, which takes an exponent sooner than float8 does.
	Real bool `json:"real,omitempty"`
	// Masked is set for inet, whose cast to text gives a host its mask.
	Masked bool `json:"masked,omitempty"`
}

// Text is the value cast to text in UTC, or false for NULL. Unlike the cast, it
// writes -0 as 0: they are one key.
func (c TextColumn) Text(row model.Row) (string, bool) {
	value := row.Get(c.Num)
	if !value.Joins() {
		return "", false
	}
	text := value.Text()
	switch {
	case c.Class == Timestamp || c.Class == TimestampTZ:
		text = expression.TimeText(text)
	case c.Real:
		text = floatText(text, 1e6)
	case c.Class == Float:
		text = floatText(text, 1e15)
	case c.Masked:
		if host, err := netip.ParseAddr(text); err == nil {
			text += "/" + strconv.Itoa(host.BitLen())
		}
	case c.Padded:
		text = strings.TrimRight(text, " ")
	}
	return text, true
}

// floatText puts back the exponent that Postgres prints and to_jsonb spells out.
func floatText(decimal string, exponentFrom float64) string {
	number, err := strconv.ParseFloat(decimal, 64)
	if size := math.Abs(number); err == nil && (size >= exponentFrom && !math.IsInf(size, 0) || size > 0 && size < 1e-4) {
		digits := strings.Trim(decimal, "-0.")
		return strconv.FormatFloat(number, 'e', len(strings.Replace(digits, ".", "", 1))-1, 64)
	}
	return decimal
}
