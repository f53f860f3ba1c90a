package sink

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"

	"waldex/internal/model"
	"waldex/internal/plan"
)

const (
	// WebhookFailed is the code, and webhookFix the advice, for a receiver that does not take what is sent.
	WebhookFailed = "webhook_failed"
	webhookFix    = "Check the receiver, and the url and secret under targets. waldex keeps trying, and the changes wait " +
		"on its disk. No other target is held up."

	// webhookIdentity is what [Webhook.Create] gives. No index has it.
	webhookIdentity = "webhook"

	// lastYielded ends the search for a number at a receiver that answers 409 to all.
	lastYielded = 500
)

// Webhook is a target that receives documents and deletes in signed batches. It
// cannot be read back, so it has no aliases, tombstones or validation. It is safe
// for concurrent use.
type Webhook struct {
	*receiver
	flows flows
}

// NewWebhook opens no connection.
func NewWebhook(address, secret string) (*Webhook, error) {
	r, err := newReceiver(address, secret)
	if err != nil {
		return nil, err
	}
	// Web servers commonly take one megabyte.
	return &Webhook{receiver: r, flows: flows{largest: usualSize}}, nil
}

// send posts items as appendItem made them, with an event unless that is empty.
func (w *Webhook) send(ctx context.Context, gen Generation, event string, items []byte) error {
	body := appendString(append(make([]byte, 0, len(items)+300), `{"index":`...), gen.Alias)
	body = strconv.AppendInt(append(body, `,"generation":`...), int64(gen.Number), 10)
	if event != "" {
		body = appendString(append(body, `,"event":`...), event)
	}
	body = append(append(append(body, `,"documents":[`...), bytes.TrimSuffix(items, []byte(","))...), "]}"...)
	// By content, so that the id is the same in each retry, also by a later leader.
	id := sha256.New()
	id.Write([]byte(gen.writeAlias()))
	id.Write(body)
	return w.post(ctx, fmt.Sprintf("msg_%x", id.Sum(nil)[:16]), body)
}

// Ping sends a batch of no documents for generation 0, which changes nothing.
func (w *Webhook) Ping(ctx context.Context, alias string) error {
	return w.send(ctx, Generation{Alias: alias, Stamp: Stamp{Nonce: rand.Text()}}, "", nil)
}

// Create announces a generation. It gives [ErrTaken] if the receiver has had that
// number or a later one, as from an earlier cluster, and would ignore its documents.
func (w *Webhook) Create(ctx context.Context, gen Generation) (identity string, err error) {
	if err = w.send(ctx, gen, "begin", nil); answered(err, http.StatusConflict) && gen.Number <= lastYielded {
		return "", ErrTaken
	} else if err != nil {
		return "", err
	}
	return webhookIdentity, nil
}

// Finish tells the receiver that it has all of a generation, and so may delete
// what it still holds of earlier ones.
func (w *Webhook) Finish(ctx context.Context, gen Generation) error {
	return w.send(ctx, gen, "complete", nil)
}

// Refresh has nothing to do: what a receiver has acknowledged, it has.
func (*Webhook) Refresh(context.Context, Generation) error { return nil }

// Drop frees what is kept about a generation. The receiver is told nothing.
func (w *Webhook) Drop(_ context.Context, gen Generation) error {
	w.flows.forget(gen)
	return nil
}

// Accepts tests only the secret: no state of a receiver is a reason to keep the other targets waiting.
func (w *Webhook) Accepts(context.Context, *plan.Index) error { return w.CheckSecret() }

// Compare is [plan.Compare], less what a receiver never sees.
func (*Webhook) Compare(_ context.Context, gen Generation, next *plan.Index) ([]plan.Change, error) {
	seen := *next
	seen.Settings, seen.Mappings = gen.Plan.Settings, gen.Plan.Mappings
	changes := plan.Compare(gen.Plan, &seen)
	if !model.SameJSON(next, &seen) {
		changes = append(changes, plan.Change{Way: plan.InPlace, What: "mappings or settings change, which a webhook does not use"})
	}
	return changes, nil
}

// Configure has nothing to do: a receiver has no mappings.
func (*Webhook) Configure(context.Context, Generation, *plan.Index) error { return nil }

// Issued reports whether a generation was made on a webhook.
func (*Webhook) Issued(identity string) bool { return identity == webhookIdentity }

// Examine takes a receiver's word that it keeps what it has acknowledged.
func (*Webhook) Examine(context.Context, Generation) (Found, error) {
	return Found{Exists: true, Ours: true, Identity: webhookIdentity}, nil
}

// Drifted finds none, as [Webhook.Examine] would.
func (*Webhook) Drifted(_ context.Context, wanted []Wanted) ([]bool, error) {
	return make([]bool, len(wanted)), nil
}

// Unreachable words a call that did not get through.
func (*Webhook) Unreachable() (code, fix string) { return WebhookFailed, webhookFix }

// Searchable is nil.
func (*Webhook) Searchable() Searchable { return nil }

// NewBatch is as [Cluster.NewBatch].
func (w *Webhook) NewBatch(ctx context.Context, gen Generation, lane model.Lane, version model.Version) *Batch {
	return newBatch(ctx, w, w.flows.of(gen), gen, lane, version)
}

// Trouble says what holds up batches of the generation at this moment, or is nil.
func (w *Webhook) Trouble(gen Generation) *model.Problem {
	return w.flows.trouble(gen, func(cause error) *model.Problem {
		return &model.Problem{Code: WebhookFailed, Message: cause.Error(), Fix: webhookFix}
	})
}

func (*Webhook) unaddressable(model.Document) (reason string) { return "" }

func (*Webhook) appendItem(body []byte, b *Batch, it item, members []byte) []byte {
	if it.action == model.Vacate {
		return body // a receiver knows no routing, and the document stays
	}
	body = appendString(append(body, `{"id":`...), string(it.ID))
	body = strconv.AppendInt(append(body, `,"version":`...), int64(b.versionOf(it)), 10)
	if it.action != model.Write {
		return append(body, `,"document":null},`...)
	}
	return append(append(append(body, `,"document":{`...), members...), "}},"...)
}

// attempt gives up on no document but one that is too large alone. Any other
// status may be a bug in the receiver, and is waited out.
func (w *Webhook) attempt(d *delivery, items []item) (again []item, cause, err error) {
	b, body := d.batch, d.request.bodyOf(items)
	err = d.onWire(len(body), func() error {
		cause = w.send(b.ctx, b.gen, "", body)
		return cause
	})
	switch {
	case err != nil || cause == nil:
		return nil, nil, err
	case !answered(cause, http.StatusRequestEntityTooLarge) || w.Ping(b.ctx, b.gen.Alias) != nil:
		return items, cause, nil
	case len(items) > 1:
		b.flow.keepBelow(len(body))
	}
	return nil, nil, d.isolate(items, fmt.Sprintf("the document's %d bytes are more than the receiver takes (413)", len(body)))
}
