package embedder

import (
	"context"
	"slices"
	"sync"

	"waldex/internal/embedding"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/worker"
	"waldex/raftstate"
)

// Embedder serves all generations, for one term.
type Embedder struct {
	term    *worker.Term
	clients map[string]*embedding.Client

	// mutex is held while a batch is picked, so that its view has all that has left asked.
	mutex sync.Mutex
	// asked has the batch of each text that is on its way, and claimed the documents of all batches.
	asked   map[model.VectorKey]*batch
	claimed map[place]bool
}

// New starts nothing.
func New(term *worker.Term, clients map[string]*embedding.Client) *Embedder {
	return &Embedder{term: term, clients: clients, asked: map[model.VectorKey]*batch{}, claimed: map[place]bool{}}
}

// Run works until ctx ends.
func (e *Embedder) Run(ctx context.Context) {
	defer worker.Start(ctx, e.collect)()
	worker.Supervise(ctx, e.term, services, e.serve)
}

// service is one model at one embedder.
type service struct {
	embedder string
	space    model.VectorSpace
}

func serviceOf(field plan.Embedding) service { return service{field.Embedder, field.VectorSpace} }

func services(state *raftstate.State) (all []service) {
	for _, g := range state.Generations {
		for _, field := range g.Plan.Vectors {
			if s := serviceOf(field); !g.Phase.Retired() && !slices.Contains(all, s) {
				all = append(all, s)
			}
		}
	}
	return all
}

func (e *Embedder) serve(ctx context.Context, s service) {
	subject := "embedder " + s.embedder + ", model " + plan.Show(s.space.Model)
	client := e.clients[s.embedder]
	if client == nil {
		missing := worker.Task{Subject: subject, Code: "embedder_missing", Health: model.Degraded}
		e.term.Problems.Set(missing, model.Problem{
			Code: missing.Code, Message: "the leader's file has no such embedder, so new texts get no vectors",
			Fix: "Add it under embedders on every member, and reload them. If only a previous generation uses it, retire that.",
		})
		<-ctx.Done()
		e.term.Problems.Clear(missing)
		return
	}
	var loops sync.WaitGroup
	for priority, texts := range []string{raftstate.LiveTexts: "live changes", raftstate.BulkTexts: "builds"} {
		f := &feed{
			Embedder: e, service: s, client: client, priority: raftstate.Priority(priority), size: embedding.MaxTexts, ended: make(chan outcome),
			task: worker.Task{
				Subject: subject + ", for " + texts, Code: "embedder_failed", Health: model.Degraded,
				Fix: "Check the server, its url and api_key under embedders, and the model and dimensions under vectors. " +
					"waldex keeps trying. Meanwhile documents with a new text are indexed without its vector.",
			},
		}
		loops.Go(func() { f.run(ctx) })
	}
	loops.Wait()
}
