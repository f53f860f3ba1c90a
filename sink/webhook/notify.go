package webhook

import (
	"context"
	"encoding/json"

	"waldex/internal/model"
)

// Notifier posts events.
type Notifier struct{ *receiver }

// NewNotifier opens no connection. Without a secret, requests are not signed.
func NewNotifier(address, secret string) (*Notifier, error) {
	r, err := newReceiver(address, secret)
	if err != nil {
		return nil, err
	}
	return &Notifier{r}, nil
}

// Send makes one attempt. A receiver knows a repeat by its id.
func (n *Notifier) Send(ctx context.Context, id string, event model.Event) error {
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	return n.post(ctx, id, body)
}
