package leader

import (
	"waldex/decoder"
	"waldex/internal/model"
)

// queryKeys is how many keys one query is asked for.
const queryKeys = 500

// ask keeps a document for the next query, and runs the one that it would overfill.
func (p *page) ask(doc model.Document) (err error) {
	if p.askedKeys+len(doc.Asked()) > queryKeys {
		err = p.runQuery()
	}
	p.asked, p.askedKeys = append(p.asked, doc), p.askedKeys+len(doc.Asked())
	return err
}

// runQuery reads the documents that wait for their query, from a state at least
// as new as the page's view.
func (p *page) runQuery() error {
	asked := p.asked
	if p.asked, p.askedKeys = nil, 0; asked == nil {
		return nil
	}
	name := p.index.Plan.Key.Table.Source
	s := p.sources[name]
	if s == nil {
		return unconfigured(name)
	} else if !s.trusted.Load() {
		return errNotConnected
	}
	held := trouble{
		subject: p.failed.subject, code: "query_waiting", health: model.Degraded,
		fix: "The query runs as soon as it can see the changes that it is for.",
	}
	defer p.troubles.clear(held)
	waiting := p.troubles.waiting(held)
	if err := s.awaitStreamed(p.ctx, waiting); err != nil {
		return err
	}

	query := p.index.Plan.Query
	kind := p.index.Plan.Key.Columns[0].Kind
	var keys []string
	byKey := map[string]*model.Claim{}
	for _, doc := range asked {
		for i, claim := range doc.Asked() {
			keys, byKey[kind.Comparable(claim.Key)] = append(keys, claim.Key), &doc.Claims[i]
		}
	}
	keyAt := int(query.KeyColumn) - 1
	keyColumn := query.Key
	keyColumn.Num = query.KeyColumn
	keyTuples, tuples := decoder.NewTuples(query.Columns[keyAt:keyAt+1]), decoder.NewTuples(query.Columns)
	err := s.db.Query(p.ctx, query, keys, p.view.Sources[name].Commit.End, waiting, func(values [][]byte) error {
		key, _ := keyColumn.Text(keyTuples.Row(values[keyAt : keyAt+1]))
		if claim := byKey[kind.Comparable(key)]; claim != nil {
			claim.Answer(tuples.Object(values))
		}
		return nil
	})
	for i := 0; i < len(asked) && err == nil; i++ {
		err = p.settle(asked[i])
	}
	return err
}

func (p *page) settle(asked model.Document) error {
	doc := asked.Settle()
	// The assembler has vacated the routings of all rows but the first.
	if doc.Routing != asked.Routing {
		if err := p.add(model.Document{Action: model.Vacate, ID: doc.ID, Routing: asked.Routing}); err != nil {
			return err
		}
	}
	return p.add(doc)
}
