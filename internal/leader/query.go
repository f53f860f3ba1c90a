package leader

import (
	"waldex/decoder"
	"waldex/internal/model"
	"waldex/internal/plan"
)

// ask keeps a document for the next query, and runs the one that it would overfill.
func (p *page) ask(doc model.Document) (err error) {
	if p.askedKeys+len(doc.Claims) > plan.QueryKeys {
		err = p.runQuery()
	}
	p.asked, p.askedKeys = append(p.asked, doc), p.askedKeys+len(doc.Claims)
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

	var keys []string
	var claims []*model.Claim
	for _, doc := range asked {
		for i, claim := range doc.Claims {
			keys, claims = append(keys, claim.Key), append(claims, &doc.Claims[i])
		}
	}
	query := p.index.Plan.Query
	answers := decoder.Answers(query, keys, func(place int, object []byte, unusable string) error {
		claims[place].Answer(object, unusable)
		return nil
	})
	err := s.db.Query(p.ctx, query, keys, p.view.Sources[name].Commit.End, waiting, answers)
	for i := 0; i < len(asked) && err == nil; i++ {
		err = p.settle(asked[i])
	}
	return err
}

func (p *page) settle(asked model.Document) error {
	doc, vacated := asked.Settle()
	for _, routing := range vacated {
		if err := p.add(model.Document{Action: model.Vacate, ID: doc.ID, Routing: routing}); err != nil {
			return err
		}
	}
	return p.add(doc)
}
