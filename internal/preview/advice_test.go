package preview

import (
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/testenv"
)

func TestAdvisedLinesGiveTheSameDocuments(t *testing.T) {
	c := newTranscript(t)
	c.run("sql", model.DefaultSource, `CREATE TABLE orders (id int PRIMARY KEY);
CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders, price numeric, quantity int, weight float8, state text);
CREATE TABLE tags (id int PRIMARY KEY, rank int);
CREATE TABLE order_tags (order_id int REFERENCES orders, tag_id int REFERENCES tags, PRIMARY KEY (order_id, tag_id));
INSERT INTO orders VALUES (1), (2), (3);
INSERT INTO lines VALUES (1, 1, 1.50, 2, 1, 'open'), (2, 1, 2, NULL, 1, 'open'), (3, 1, 9, 9, 1, 'void'), (4, 2, NULL, 1, 1, 'open');
INSERT INTO tags VALUES (1, 5);
INSERT INTO order_tags VALUES (1, 1);`)
	c.run("index", model.DefaultSource, `table: orders
columns: []
embed:
  lines: {columns: [price, {n: quantity}], where: state != "void"}
  tags: {through: order_tags, pluck: rank}
computed:
  label: '"len(lines) is " + string(len(lines))'
  total: sum(lines, .price * (#.n ?? 1))
  rank: 1 + sum(tags)
where: len(lines) < 5
exclude: [lines, tags]
urgent: [lines]`)
	c.advice(`embed:
  lines: {where: "state != \"void\"", aggregate: count}
  lines_2: {table: lines, where: "state != \"void\"", aggregate: "sum(price * (quantity ?? 1))"}
  tags: {through: {table: order_tags}, aggregate: sum(rank)}
computed:
  label: "\"len(lines) is \" + string(lines)"
  total: "lines_2 ?? 0"
  rank: "1 + (tags ?? 0)"
where: lines < 5
exclude: [lines, tags, lines_2]
urgent: [lines, lines_2]`)
	c.run("documents", model.DefaultSource, `1 => {"label": "len(lines) is 2", "total": 5.00, "rank": 6}
2 => {"label": "len(lines) is 1", "total": 0, "rank": 1}
3 => {"label": "len(lines) is 0", "total": 0, "rank": 1}`)
	c.run("index", model.DefaultSource, `table: orders
columns: []
embed:
  shown: {table: lines, pluck: id}
  first: {table: lines, pluck: id, limit: 2}
  floats: {table: lines, pluck: weight}
  read: {table: lines, pluck: id}
computed:
  all: len(shown) + len(first) + sum(floats) + len(read) + read[0]
exclude: [first, floats, read]`)
	c.advice("")
}

// advice compares the lines that are advised, and pastes them into the index. Its first documents must stay the same.
func (c *transcript) advice(want string) {
	def, err := c.definition()
	testenv.Must(c, err)
	p, err := New(c.Context(), c.sources, def)
	testenv.Must(c, err)
	var advised []string
	for _, advice := range plan.Advise(def, p.Model) {
		advised = append(advised, strings.Split(advice.Fix, "\n")[1:]...)
	}
	if got := strings.ReplaceAll("\n"+strings.Join(advised, "\n"), "\n    ", "\n")[1:]; got != want {
		c.Fatalf("the advice is\n%s\nand should be\n%s", got, want)
	}
	lines, at := strings.Split(c.config, "\n"), 0
	for _, line := range advised {
		key, _, _ := strings.Cut(line, ":")
		if i := slices.IndexFunc(lines, func(old string) bool { return strings.HasPrefix(old, key+":") }); i >= 0 {
			lines[i], at = line, i
		} else {
			at++
			lines = slices.Insert(lines, at, line)
		}
	}
	c.config = strings.Join(lines, "\n")
	pasted, err := c.definition()
	testenv.Must(c, err)
	for _, id := range []model.DocumentID{"1", "2", "3"} {
		before, _ := c.assemble(def, id)
		if after, err := c.assemble(pasted, id); string(after.Body) != string(before.Body) {
			c.Errorf("document %s was %s, and is %s (%v)", id, before.Body, after.Body, err)
		}
	}
}
