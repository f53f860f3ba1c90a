package indexer

import (
	"waldex/decoder"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/replication"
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
	p.asked, p.askedKeys = nil, 0
	if asked == nil {
		return nil
	}
	name := p.index.Plan.Key.Table.Source
	held := worker.Task{
		Subject: p.failed.Subject, Code: "query_waiting", Health: model.Degraded,
		Fix: "The query runs as soon as it can see the changes that it is for.",
	}
	defer p.term.Problems.Clear(held)

	var claims []*model.Claim
	for _, doc := range asked {
		for i := range doc.Claims {
			claims = append(claims, &doc.Claims[i])
		}
	}
	query, keys := p.index.Plan.Query, model.KeysOf(claims)
	err := p.sources.Ask(p.ctx, name, replication.Asking{
		Query: query, Keys: keys, After: p.view.Sources[name].Commit.End, Waiting: p.term.Problems.Waiting(held),
		Attempt: func(from, to int) func([][]byte) error {
			return decoder.Answers(query, keys[from:to], model.AnswerAnew(claims[from:to]))
		},
		Reject: func(place int, reason string) { claims[place].Reject(reason) },
	})
	for i := 0; i < len(asked) && err == nil; i++ {
		err = p.addAnswered(asked[i])
	}
	return err
}

func (p *page) addAnswered(asked model.Document) error {
	doc, vacated := asked.Resolve()
	for _, routing := range vacated {
		if err := p.add(model.Document{Action: model.Vacate, ID: doc.ID, Routing: routing}); err != nil {
			return err
		}
	}
	return p.add(doc)
}
