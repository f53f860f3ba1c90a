package check

import (
	"context"
	"fmt"

	"waldex/internal/model"
	"waldex/internal/node"
	"waldex/internal/plan"
	"waldex/sink"
)

// webhooks sends each receiver an empty batch for each of its indexes, which tries the URL and the secret.
func (r *Report) webhooks(ctx context.Context, hooks node.Webhooks, definitions []*plan.Definition) {
	for _, definition := range definitions {
		for _, name := range definition.Targets() {
			if hooks[name] == nil {
				continue
			}
			err := hooks[name].Ping(ctx, definition.Name)
			if err != nil {
				err = &model.Problem{
					Code: sink.WebhookFailed, Message: fmt.Sprintf("target %s: %v", name, err),
					Fix: "Check the receiver, and the target's url and secret. It must answer an empty batch with 2xx.",
				}
			}
			r.judge(onTarget("receiver of "+definition.Name, name), hooks[name].CheckSecret(), err)
		}
	}
}
