package node

import (
	"context"
	"errors"

	"waldex/internal/admin"
	"waldex/internal/api"
	"waldex/internal/leader"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/internal/verifier"
	"waldex/internal/verify"
	"waldex/internal/worker"
)

// newServer joins each call to what answers it.
func (n *Node) newServer() *api.Server {
	wait := onAdmin(n, func(a *admin.Admin, ctx context.Context, r api.WaitRequest) (api.None, error) {
		return api.None{}, a.Wait(ctx, r.LSN, r.Scope)
	})
	server := api.NewServer(api.Node{
		Name: n.name, Leader: n.raft.Leader, DialLeader: n.raft.DialLeader, Ready: n.raft.Ready, Status: n.status, Logger: n.logger,
		Metrics:     n.meters.Handler(n.forMetrics, n.logger),
		OwnProblems: []string{"not_a_member", "definitions_differ", codeReloadRefused},
		Wait: func(ctx context.Context, r api.WaitRequest) error {
			_, err := wait(ctx, r)
			return err
		},
	})
	n.handleOperations(server)
	n.handleRepairs(server)
	n.handleVerify(server)
	n.handleMembers(server)
	api.Reload.HandleLocally(server, n.reload)
	return server
}

// handleOperations adds the calls that change a live index.
func (n *Node) handleOperations(server *api.Server) {
	for _, call := range []api.Call[api.Definitions, api.PlanReply]{api.Plan, api.PlanNoSwap} {
		call.Handle(server, onAdmin(n, func(a *admin.Admin, ctx context.Context, definitions api.Definitions) (api.PlanReply, error) {
			if err := n.setup.Load().file.Complete(definitions); err != nil {
				return api.PlanReply{}, err
			}
			changes, err := a.Plan(ctx, definitions, call == api.PlanNoSwap)
			n.addDiffs(changes, definitions)
			return api.PlanReply{Indexes: changes, Warnings: a.Advise(definitions, changes)}, err
		}))
	}
	api.Apply.Handle(server, onAdmin(n, func(a *admin.Admin, ctx context.Context, r api.ApplyRequest) (admin.Ticket, error) {
		if err := n.setup.Load().file.Complete(r.Definitions); err != nil {
			return admin.Ticket{}, err
		}
		return a.Apply(ctx, r.Definitions, r.Options)
	}))
	api.Show.Handle(server, onAdmin(n, n.show))
	api.Reindex.Handle(server, onAdmin(n, (*admin.Admin).Reindex))
	api.Cancel.Handle(server, onAdmin(n, (*admin.Admin).Cancel))
	api.Swap.Handle(server, onAdmin(n, (*admin.Admin).Swap))
	api.Rollback.Handle(server, onAdmin(n, (*admin.Admin).Rollback))
	api.Retire.Handle(server, onAdmin(n, (*admin.Admin).Retire))
	api.Pause.Handle(server, onAdmin(n, (*admin.Admin).Pause))
	api.Resume.Handle(server, onAdmin(n, (*admin.Admin).Resume))
	api.Backfill.Handle(server, onAdmin(n, (*admin.Admin).Backfill))
	api.Await.Handle(server, onAdmin(n, func(a *admin.Admin, ctx context.Context, ticket admin.Ticket) (api.None, error) {
		return api.None{}, a.Await(ctx, ticket)
	}))
}

// handleRepairs adds the calls on rejects and sources.
func (n *Node) handleRepairs(server *api.Server) {
	api.Rejects.Handle(server, func(_ context.Context, r api.RejectsRequest) (api.RejectsReply, error) {
		indexes, err := admin.Rejects(n.store, r.Index, r.Limit)
		return api.RejectsReply{Indexes: indexes}, classify(err)
	})
	api.RetryRejects.Handle(server, onAdmin(n, func(a *admin.Admin, _ context.Context, r api.RetryRequest) (api.RetryReply, error) {
		retried, err := a.RetryRejects(r.Index)
		return api.RetryReply{Retried: retried}, err
	}))
	api.Resync.Handle(server, onAdmin(n, func(a *admin.Admin, ctx context.Context, r api.ResyncRequest) (api.None, error) {
		return api.None{}, a.Resync(ctx, r.Tables, r.Adopt)
	}))
	api.Release.Handle(server, onAdmin(n, func(a *admin.Admin, ctx context.Context, r api.ReleaseRequest) (api.None, error) {
		if err := r.Check(); err != nil {
			return api.None{}, err
		}
		return api.None{}, a.Release(ctx, r.Database, r.For)
	}))
	api.Teardown.Handle(server, onAdmin(n, func(a *admin.Admin, ctx context.Context, r api.TeardownRequest) (api.None, error) {
		return api.None{}, a.Teardown(ctx, r.SlotOnly)
	}))
}

// handleVerify adds the calls that compare an index with Postgres.
func (n *Node) handleVerify(server *api.Server) {
	api.Verify.Handle(server, onVerifier(n, (*verifier.Verifier).Verify))
	api.CancelVerify.Handle(server, onVerifier(n, func(v *verifier.Verifier, _ context.Context, r api.CancelVerifyRequest) (api.CancelVerifyReply, error) {
		cancelled, err := v.Cancel(r.Index)
		return api.CancelVerifyReply{Cancelled: cancelled}, err
	}))
	api.Explain.Handle(server, onVerifier(n, func(v *verifier.Verifier, ctx context.Context, r api.ExplainRequest) (verify.Explanation, error) {
		return v.Explain(ctx, r.Index, r.ID)
	}))
}

func (n *Node) handleMembers(server *api.Server) {
	api.AddMember.Handle(server, func(ctx context.Context, m api.Member) (api.None, error) {
		return api.None{}, classify(n.raft.Add(ctx, m.Name, m.Address))
	})
	api.RemoveMember.Handle(server, func(ctx context.Context, m api.Member) (api.None, error) {
		return api.None{}, classify(n.raft.Remove(ctx, m.Name))
	})
	api.TransferLeadership.Handle(server, func(ctx context.Context, m api.Member) (api.None, error) {
		return api.None{}, classify(n.raft.Transfer(ctx, m.Name))
	})
}

// method answers a call with one of the leader's workers.
type method[Worker, Request, Reply any] = func(Worker, context.Context, Request) (Reply, error)

type handler[Request, Reply any] = func(context.Context, Request) (Reply, error)

func onAdmin[Request, Reply any](n *Node, answer method[*admin.Admin, Request, Reply]) handler[Request, Reply] {
	return onLeader(n, func(w *leader.Workers) *admin.Admin { return w.Admin }, answer)
}

func onVerifier[Request, Reply any](n *Node, answer method[*verifier.Verifier, Request, Reply]) handler[Request, Reply] {
	return onLeader(n, func(w *leader.Workers) *verifier.Verifier { return w.Verifier }, answer)
}

func onLeader[Worker, Request, Reply any](n *Node, pick func(*leader.Workers) Worker, answer method[Worker, Request, Reply]) handler[Request, Reply] {
	return func(ctx context.Context, request Request) (Reply, error) {
		reply, err := leader.Call(ctx, n.leader, func(ctx context.Context, w *leader.Workers) (Reply, error) { return answer(pick(w), ctx, request) })
		return reply, classify(err)
	}
}

// classify marks the errors that a caller acts on.
func classify(err error) error {
	_, inConfig := errors.AsType[*plan.Error](err)
	switch {
	case errors.Is(err, model.ErrNotLeader):
		return &api.Error{Kind: api.NoLeader, Message: err.Error()}
	case errors.Is(err, worker.ErrUnknown), errors.Is(err, admin.ErrAmbiguous), inConfig:
		return &api.Error{Kind: api.Invalid, Message: err.Error()}
	}
	return err
}
