package plan

import (
	"slices"
	"strings"

	"waldex/internal/expression"
	"waldex/internal/model"
)

// Embedding is a field that holds the vector of a text. Its text is planned as a computed
// field of that name, which package vector replaces. A query's is worked out from its result.
type Embedding struct {
	Name     string `json:"name"`
	Embedder string `json:"embedder"`
	model.VectorSpace
	Text  Word     `json:"text"`
	Chunk Chunking `json:"chunk,omitzero"`
}

// Chunking says how a text is split, in characters. A Size of zero leaves it whole.
type Chunking struct {
	Size    int `json:"size"`
	Overlap int `json:"overlap,omitempty"`
}

// The fields of each of an Embedding's chunks.
const (
	ChunkText   = "text"
	ChunkVector = "vector"
)

// MaxDimensions is the longest vector that both engines search.
const MaxDimensions = 4096

// withTexts gives the root's selection with a computed field for each vector.
func (d *Definition) withTexts() *Selection {
	selection := d.Selection
	for _, v := range d.Vectors {
		selection.Computed = append(slices.Clip(selection.Computed), Formula{Name: v.Name, Expression: v.Text})
	}
	return &selection
}

// formulaTitle names a computed field in an error, or the vector that it stands for.
func (s *site) formulaTitle(formula Formula) string {
	if s.edge == model.RootEdge && slices.ContainsFunc(s.def.Vectors, func(v Embedding) bool { return v.Name == formula.Name }) {
		return "text of vector " + Show(formula.Name)
	}
	return "computed " + Show(formula.Name)
}

// Names gives what the texts of a query's vectors see.
func (q *Query) Names() map[string]expression.Type {
	names := map[string]expression.Type{}
	for i := range q.Columns {
		if column := &q.Columns[i]; !slices.Contains(q.Ranges, column.Name) {
			names[column.Name] = column.valueType()
		}
	}
	return names
}

// vectors gives the members that hold texts the types of their vectors.
func (s *site) vectors(members []member) ([]member, error) {
	for _, v := range s.def.Vectors {
		title := s.formulaTitle(Formula{Name: v.Name})
		if s.index.Query != nil {
			info, err := expression.Check(v.Text.Text, s.index.Query.Names())
			if err != nil {
				return nil, s.errorf(v.Text.At, "%s: %v", title, err)
			}
			members = append(members, member{name: v.Name, at: v.Text.At, typ: info.Type})
			if err := s.distinct(members); err != nil {
				return nil, err
			}
		}
		m := memberNamed(members, v.Name)
		switch {
		case m == nil:
			return nil, s.errorf(v.Text.At, "the vector %s can be neither excluded nor spread; remove it from there", Show(v.Name))
		case strings.ContainsAny(v.Name, notInVectorPaths):
			return nil, s.errorf(v.Text.At, "the name of the vector %s may have no space and none of %s; rename it", Show(v.Name), notInVectorPaths[1:])
		case m.typ.Kind != expression.StringKind && m.typ.Kind != expression.AnyKind:
			return nil, s.errorf(v.Text.At, "%s must be a string, and this gives %s; make one with string() or join()", title, m.typ)
		}
		m.mapping = &FieldType{Kind: VectorField, Dimensions: v.Dimensions}
		if v.Chunk.Size > 0 {
			m.mapping = &FieldType{Kind: ObjectField, Nested: true, Fields: map[string]*FieldType{ChunkText: {Kind: TextField}, ChunkVector: m.mapping}}
		}
		m.mapping.origin, v.Text.At = "vector "+Show(v.Name), Position{}
		s.index.Vectors = append(s.index.Vectors, v)
	}
	return members, nil
}

// fieldType is typeMapping with the length that a pgvector column declares.
func (c *Column) fieldType() *FieldType {
	t := typeMapping(c.Type)
	if c.Type.Class == Vector && c.Modifier > 0 && c.Modifier <= MaxDimensions {
		t.Dimensions = int(c.Modifier)
	}
	return t
}

// forgetDimensions is for the items of a list, since a k-NN field holds one vector.
func (m *FieldType) forgetDimensions() {
	m.Dimensions = 0
	if m.was != nil {
		m.was.Dimensions = 0
	}
	for _, field := range m.Fields {
		field.forgetDimensions()
	}
}

// notInVectorPaths are refused in the path of a k-NN field, since OpenSearch names a file after it.
const notInVectorPaths = ` "*\<|,>/?`

// forgetMisnamed keeps a column's name from getting the whole index refused.
func (m *FieldType) forgetMisnamed() {
	for name, field := range m.Fields {
		if strings.ContainsAny(name, notInVectorPaths) {
			field.forgetDimensions()
		} else {
			field.forgetMisnamed()
		}
	}
}

// VectorPaths lists the fields that are searched by nearness.
func (m *FieldType) VectorPaths() (paths []string) {
	if m == nil {
		return nil
	}
	for name, field := range m.Fields {
		if field.Dimensions > 0 {
			paths = append(paths, name)
		}
		for _, inner := range field.VectorPaths() {
			paths = append(paths, name+"."+inner)
		}
	}
	return paths
}

// compareVectors keeps the vectors of two recipes out of one index, where a search would
// compare them. So a generation has the same list for life, and the store goes by place in it.
func (l *Changes) compareVectors(was, is []Embedding) {
	byName := func(vectors []Embedding) map[string]Embedding {
		named := map[string]Embedding{}
		for _, v := range vectors {
			named[v.Name] = v
		}
		return named
	}
	before, after := byName(was), byName(is)
	for _, name := range KeysOf(before, after) {
		old, next, title := before[name], after[name], "vector "+Show(name)
		switch {
		case old.Name == "":
			l.Add(Rebuild, "%s is added", title)
		case next.Name == "":
			l.Add(Rebuild, "%s is removed", title)
		default:
			l.AddIfDiffers(old.Model, next.Model, Rebuild, "the model of "+title+" changes")
			l.AddIfDiffers(old.Dimensions, next.Dimensions, Rebuild, "the dimensions of "+title+" change")
			l.AddIfDiffers(old.Text, next.Text, Rebuild, "the text of "+title+" changes")
			l.AddIfDiffers(old.Chunk, next.Chunk, Rebuild, "the chunks of "+title+" change")
			l.AddIfDiffers(old.Embedder, next.Embedder, InPlace, "the embedder of "+title+" changes")
		}
	}
}

func (x *Index) embeds(name string) bool {
	return slices.ContainsFunc(x.Vectors, func(v Embedding) bool { return v.Name == name })
}
