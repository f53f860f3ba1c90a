package random

import (
	"fmt"
	"slices"
)

// partition is one that holds rows, or else has partitions of its own.
type partition struct{ name, parent, bound, by string }

func (p partition) create() string {
	sql := fmt.Sprintf("CREATE TABLE %s PARTITION OF %s %s", p.name, p.parent, p.bound)
	if p.by != "" {
		sql += " PARTITION BY " + p.by
	}
	return sql
}

func (p partition) attach() string {
	return fmt.Sprintf("ALTER TABLE %s ATTACH PARTITION %s %s", p.parent, p.name, p.bound)
}

func (p partition) detach() string {
	return fmt.Sprintf("ALTER TABLE %s DETACH PARTITION %s", p.parent, p.name)
}

// partition gives the rest of a CREATE TABLE. Every row has a partition, and the first has its columns in reverse.
func (d *drawing) partition(t *table) string {
	layout := pick(d.dice,
		[]string{"LIST", "FOR VALUES IN (1)", "DEFAULT", "FOR VALUES IN (4)"},
		[]string{"LIST", "FOR VALUES IN (1)", "FOR VALUES IN (3, 2)", "FOR VALUES IN (4)"},
		[]string{"RANGE", "FOR VALUES FROM (MINVALUE) TO (2)", "FOR VALUES FROM (2) TO (4)", "FOR VALUES FROM (4) TO (5)"},
		[]string{"RANGE", "FOR VALUES FROM (2) TO (3)", "DEFAULT", "FOR VALUES FROM (4) TO (MAXVALUE)"})
	first := partition{name: d.name("part"), parent: t.String(), bound: layout[1]}
	second := partition{name: d.name("part"), parent: t.String(), bound: layout[2]}
	t.spareBound = layout[3]
	var bounds []string
	switch d.IntN(4) {
	case 0:
		second.by, bounds = "LIST (part)", []string{"FOR VALUES IN (3)", "DEFAULT"}
	case 1:
		second.by, bounds = "HASH (part)", []string{"FOR VALUES WITH (MODULUS 2, REMAINDER 0)", "FOR VALUES WITH (MODULUS 2, REMAINDER 1)"}
	}
	t.partitions = []partition{first, second}
	for _, bound := range bounds {
		t.partitions = append(t.partitions, partition{name: d.name("part"), parent: second.name, bound: bound})
	}

	reversed := slices.Clone(t.columns)
	slices.Reverse(reversed)
	sql := fmt.Sprintf(" PARTITION BY %s (part); CREATE TABLE %s (%s); %s", layout[0], first.name, commas(reversed, (*column).declaration), first.attach())
	for _, p := range t.partitions[1:] {
		sql += "; " + p.create()
	}
	return sql
}

// repartition gives a change after which the table has partitions with the same bounds as before.
func (d *drawing) repartition(t *table) string {
	p := pick(d.dice, t.partitions...)
	// A transaction of its own may be seen by itself, or not at all.
	then := pick(d.dice, "; ", "; COMMIT; ", "; COMMIT; SELECT pg_sleep(0.3); ")
	switch choice := d.IntN(6); {
	case choice == 0:
		return "VACUUM FULL " + p.name
	case choice == 1:
		return "TRUNCATE " + p.name + then + d.insert(t, 2)
	case choice == 2 && p.by == "":
		return "DROP TABLE " + p.name + then + p.create() + then + d.insert(t, 3)
	case choice < 4:
		spare := partition{name: d.name("part"), parent: t.String(), bound: t.spareBound}
		return fmt.Sprintf("%s%sUPDATE %s SET part = 4 WHERE part = %s%[2]sDROP TABLE %[5]s", spare.create(), then, t, d.value(t.part), spare.name)
	}
	return p.detach() + then + fmt.Sprintf("UPDATE %s SET n = 3 - n; ", p.name) + p.attach()
}
