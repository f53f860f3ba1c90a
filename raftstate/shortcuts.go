package raftstate

import (
	"encoding/binary"

	"waldex/internal/aggregate"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// shortcut finds the index that the store keeps for an embed. Its path has no index
// if there is none, or while it does not match the rows.
func (v *View) shortcut(like *plan.JoinIndex) *path {
	if v.paths[&like.By] == nil {
		p := &path{}
		if t := v.Table(like.By.Table); t != nil {
			if index := t.index(like); index != nil && v.Chores.index(index.Space).done() {
				p.rows, p.index = v.rowSpace(t), index.Space
			}
		}
		v.paths[&like.By] = p
	}
	return v.paths[&like.By]
}

// Tally gives that of the rows with a key, if the store has it.
func (v *View) Tally(index *plan.JoinIndex, key model.Key) (_ aggregate.Tally, served bool, _ error) {
	p := v.shortcut(index)
	if p.index == 0 {
		return aggregate.Tally{}, false, nil
	}
	stored, err := get(v.snapshot, nil, sectionTally.key(p.index, key))
	return aggregate.Parse(stored), true, err
}

// InOrder visits the rows with a key in an index's order, if the store has them so. Otherwise it visits none.
func (v *View) InOrder(index *plan.JoinIndex, key model.Key, visit func(model.Key, model.Row) (more bool, err error)) (served bool, err error) {
	p := v.shortcut(index)
	if p.index == 0 {
		return false, nil
	}
	w := v.walker(p)
	defer func() { p.idle = append(p.idle, w) }()
	served = true
	err = w.index.each(key, nil, func(entry model.Key, value model.Row) (bool, error) {
		if entry[len(key)] == unranked {
			served = false
			return false, nil
		}
		length, _ := binary.Uvarint(value)
		return w.row(entry[len(entry)-int(length):], visit)
	})
	return served, err
}
