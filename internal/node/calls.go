package node

import (
	"context"
	"errors"

	"waldex/internal/api"
	"waldex/internal/leader"
	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/raftstate/consensus"
)

// newServer joins each call to what answers it on the leader.
func (n *Node) newServer() *api.Server {
	server := api.NewServer(api.Node{
		Name: n.name, Leader: n.raft.Leader, DialLeader: n.raft.DialLeader, Ready: n.raft.Ready, Status: n.status,
		Metrics:     n.meters.Handler(n.forMetrics),
		OwnProblems: []string{"not_a_member", "definitions_differ"},
		Wait:        func(ctx context.Context, lsn model.LSN) error { return classify(n.leader.Wait(ctx, lsn)) },
	})
	api.Resync.Handle(server, func(ctx context.Context, r api.ResyncRequest) (api.None, error) {
		return api.None{}, classify(n.leader.Resync(ctx, r.Tables, r.Adopt))
	})
	api.Rejects.Handle(server, func(_ context.Context, r api.RejectsRequest) (api.RejectsReply, error) {
		indexes, err := n.leader.Rejects(r.Index, r.Limit)
		return api.RejectsReply{Indexes: indexes}, classify(err)
	})
	api.RetryRejects.Handle(server, func(ctx context.Context, r api.RetryRequest) (api.RetryReply, error) {
		retried, err := n.leader.RetryRejects(ctx, r.Index)
		return api.RetryReply{Retried: retried}, classify(err)
	})
	api.Teardown.Handle(server, func(ctx context.Context, r api.TeardownRequest) (api.None, error) {
		return api.None{}, classify(n.leader.Teardown(ctx, r.SlotOnly))
	})
	n.handleOperations(server)
	n.handleVerify(server)
	api.AddMember.Handle(server, func(ctx context.Context, m api.Member) (api.None, error) {
		return api.None{}, classify(n.raft.Add(ctx, m.Name, m.Address))
	})
	api.RemoveMember.Handle(server, func(ctx context.Context, m api.Member) (api.None, error) {
		return api.None{}, classify(n.raft.Remove(ctx, m.Name))
	})
	api.TransferLeadership.Handle(server, func(ctx context.Context, m api.Member) (api.None, error) {
		return api.None{}, classify(n.raft.Transfer(ctx, m.Name))
	})
	return server
}

// handleOperations adds the calls that change a live index.
func (n *Node) handleOperations(server *api.Server) {
	for _, call := range []api.Call[api.Definitions, api.PlanReply]{api.Plan, api.PlanNoSwap} {
		call.Handle(server, func(ctx context.Context, definitions api.Definitions) (api.PlanReply, error) {
			changes, err := n.leader.Plan(ctx, definitions, call == api.PlanNoSwap)
			return api.PlanReply{Indexes: changes}, classify(err)
		})
	}
	api.Apply.Handle(server, classified(func(ctx context.Context, r api.ApplyRequest) (leader.Ticket, error) {
		return n.leader.Apply(ctx, r.Definitions, r.Options)
	}))
	api.Reindex.Handle(server, classified(n.leader.Reindex))
	api.Cancel.Handle(server, classified(n.leader.Cancel))
	api.Swap.Handle(server, classified(n.leader.Swap))
	api.Rollback.Handle(server, classified(n.leader.Rollback))
	api.Retire.Handle(server, classified(n.leader.Retire))
	api.Pause.Handle(server, classified(n.leader.Pause))
	api.Resume.Handle(server, classified(n.leader.Resume))
	api.Backfill.Handle(server, classified(n.leader.Backfill))
	api.Await.Handle(server, func(ctx context.Context, ticket leader.Ticket) (api.None, error) {
		return api.None{}, classify(n.leader.Await(ctx, ticket))
	})
}

func classified[Request, Reply any](answer func(context.Context, Request) (Reply, error)) func(context.Context, Request) (Reply, error) {
	return func(ctx context.Context, request Request) (Reply, error) {
		reply, err := answer(ctx, request)
		return reply, classify(err)
	}
}

// classify marks the errors that a caller acts on.
func classify(err error) error {
	_, mistaken := errors.AsType[*plan.Error](err)
	switch {
	case errors.Is(err, consensus.ErrNotLeader):
		return &api.Error{Kind: api.NoLeader, Message: err.Error()}
	case errors.Is(err, leader.ErrUnknown), errors.Is(err, leader.ErrAmbiguous), mistaken:
		return &api.Error{Kind: api.Invalid, Message: err.Error()}
	}
	return err
}
