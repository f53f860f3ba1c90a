package assembler

import (
	"bytes"
	"slices"
	"strconv"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// appendRank adds bytes that compare as the row does under the order.
func appendRank(rank model.Key, order []plan.SortKey, row model.Row) (model.Key, error) {
	return way{}.appendRank(rank, order, row)
}

// way is how a row was reached: by a row of a join table, or by an element of an array.
type way struct {
	link  model.Row
	place int
}

func (w way) appendRank(rank model.Key, order []plan.SortKey, row model.Row) (model.Key, error) {
	for i := range order {
		var value model.Value
		switch order[i].In {
		case plan.InThrough:
			value = w.link.Get(order[i].Column)
		case plan.InArray:
			value = strconv.AppendInt(nil, int64(w.place), 10)
		default:
			value = row.Get(order[i].Column)
		}
		if err := usable(value, "a column of order_by"); err != nil {
			return rank, err
		}
		rank = order[i].AppendRank(rank, value)
	}
	return rank, nil
}

// maxSortBytes bounds the memory that ordering one list takes.
const maxSortBytes = 128 << 20

// item is a row that matched, or on which the filter failed.
type item struct {
	rank model.Key
	// text is the row's JSON. If deferred, it is the row itself, to be shaped once
	// it is sure of a place.
	text     []byte
	deferred bool
	// flaw concerns the document only if the item is within the limit.
	flaw error
	// due is set in the cache: the first moment that making the item found to lie ahead.
	due model.Moment
}

func (i *item) size() int {
	const overhead = 80
	return len(i.rank) + len(i.text) + overhead
}

// ranking keeps the best items of a list.
type ranking struct {
	items []item
	// cutoff, unless nil, is a rank from which on no item can matter.
	cutoff model.Key
	// added counts the bytes since the last trim, and kept those that it left.
	added, kept int
}

func (r *ranking) wants(rank model.Key) bool {
	return r.cutoff == nil || bytes.Compare(rank, r.cutoff) < 0
}

func (r *ranking) add(s *shape, i item) error {
	r.items, r.added = append(r.items, i), r.added+i.size()
	if s.limit > 0 && len(r.items)/2 > s.limit || r.added > max(maxDocumentBytes, r.kept/2) {
		if r.trim(s); r.kept > maxSortBytes {
			return reject("%s has too many rows to put in order; give it a where or a limit", s.title)
		}
	}
	return nil
}

// trim sorts the items and drops those after the limit, or after one that ends the
// list with a flaw. Later items can push that one out, but never those behind it in.
func (r *ranking) trim(s *shape) {
	slices.SortStableFunc(r.items, func(a, b item) int { return bytes.Compare(a.rank, b.rank) })
	r.added, r.kept = 0, 0
	length := 0
	for n := range r.items {
		i := &r.items[n]
		if !i.deferred {
			length += len(i.text)
		}
		if length > maxDocumentBytes {
			i.text, i.flaw = nil, s.tooLarge()
		}
		if r.kept += i.size(); i.flaw != nil || n+1 == s.limit {
			r.cutoff, r.items = i.rank, slices.Delete(r.items, n+1, len(r.items))
			return
		}
	}
}
