package webhook

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
)

const (
	// codeFailed is the code, and failedFix the advice, for a receiver that does not take what is sent.
	codeFailed = "webhook_failed"
	failedFix  = "Check the receiver, and the url and secret under targets. waldex keeps trying, and the changes wait " +
		"on its disk. No other target is held up."

	// webhookIdentity is what [Target.Create] gives. No index has it.
	webhookIdentity = "webhook"

	// largestRequest leaves room below the one megabyte that web servers commonly take.
	largestRequest = 512 << 10

	// lastYielded ends the search for a number at a receiver that answers 409 to all.
	lastYielded = 500
)

// Target receives documents and deletes in signed batches. It
// cannot be read back, so it has no aliases, tombstones or validation. It is safe
// for concurrent use.
type Target struct {
	*receiver
	*sink.Writer
	// target is its name in the config.
	target string
}

// New opens no connection.
func New(name, address, secret string) (*Target, error) {
	r, err := newReceiver(address, secret)
	if err != nil {
		return nil, fmt.Errorf("target %s: %w", name, err)
	}
	w := &Target{receiver: r, target: name}
	w.Writer = sink.NewWriter(w, largestRequest, codeFailed, failedFix)
	return w, nil
}

// send posts items as appendItem made them, with an event unless that is empty.
func (w *Target) send(ctx context.Context, gen sink.Generation, event string, items []byte) error {
	body := sink.AppendString(append(make([]byte, 0, len(items)+300), `{"index":`...), gen.Alias)
	body = strconv.AppendInt(append(body, `,"generation":`...), int64(gen.Number), 10)
	if event != "" {
		body = sink.AppendString(append(body, `,"event":`...), event)
	}
	body = append(append(append(body, `,"documents":[`...), bytes.TrimSuffix(items, []byte(","))...), "]}"...)
	// By content, so that the id is the same in each retry, also by a later leader.
	id := sha256.New()
	id.Write([]byte(gen.PrivateName("write")))
	id.Write(body)
	return w.post(ctx, fmt.Sprintf("msg_%x", id.Sum(nil)[:16]), body)
}

// ping sends a batch of no documents for generation 0, which changes nothing.
func (w *Target) ping(ctx context.Context, alias string) error {
	return w.send(ctx, sink.Generation{Alias: alias, Stamp: sink.Stamp{Nonce: rand.Text()}}, "", nil)
}

// Create announces a generation. It gives [sink.ErrTaken] if the receiver has had that
// number or a later one, as from an earlier cluster, and would ignore its documents.
func (w *Target) Create(ctx context.Context, gen sink.Generation) (identity string, err error) {
	if err = w.send(ctx, gen, "begin", nil); answered(err, http.StatusConflict) && gen.Number <= lastYielded {
		return "", sink.ErrTaken
	} else if err != nil {
		return "", err
	}
	return webhookIdentity, nil
}

// Finish tells the receiver that it has all of a generation, and so may delete
// what it still holds of earlier ones.
func (w *Target) Finish(ctx context.Context, gen sink.Generation) error {
	return w.send(ctx, gen, "complete", nil)
}

// Refresh has nothing to do: what a receiver has acknowledged, it has.
func (*Target) Refresh(context.Context, sink.Generation) error { return nil }

// Drop frees what is kept about a generation. The receiver is told nothing.
func (w *Target) Drop(_ context.Context, gen sink.Generation) error {
	w.Forget(gen)
	return nil
}

// Accepts tests only the secret: no state of a receiver is a reason to keep the other targets waiting.
func (w *Target) Accepts(context.Context, *plan.Index) error { return w.CheckSecret() }

// Compare notes what a receiver never sees, too.
func (*Target) Compare(_ context.Context, gen sink.Generation, next *plan.Index) ([]plan.Change, error) {
	was, changes := gen.Plan, plan.Compare(gen.Plan, next)
	if !model.SameJSON(was.Settings, next.Settings) || was.Types != nil && !model.SameJSON(was.Mappings, next.Mappings) {
		changes = append(changes, plan.Change{Way: plan.InPlace, What: "mappings or settings change, which a webhook does not use"})
	}
	return changes, nil
}

// Fit takes any type: a receiver has no mappings.
func (*Target) Fit(_, _ *plan.Index) error { return nil }

// Configure has nothing to do: a receiver has no mappings.
func (*Target) Configure(context.Context, sink.Generation, *plan.Index) error { return nil }

// Issued reports whether a generation was made on a webhook.
func (*Target) Issued(identity string) bool { return identity == webhookIdentity }

// Examine takes a receiver's word that it keeps what it has acknowledged.
func (*Target) Examine(context.Context, sink.Generation) (sink.Found, error) {
	return sink.Found{Exists: true, Ours: true, Identity: webhookIdentity}, nil
}

// Drifted finds none, as [Target.Examine] would.
func (*Target) Drifted(_ context.Context, wanted []sink.Wanted) ([]bool, error) {
	return make([]bool, len(wanted)), nil
}

// Unreachable words a call that did not get through.
func (*Target) Unreachable() (code, fix string) { return codeFailed, failedFix }

// Searchable is nil.
func (*Target) Searchable() sink.Searchable { return nil }

// Diagnose sends an empty batch for each index, which tries the URL and the secret.
func (w *Target) Diagnose(ctx context.Context, indexes []string) (findings []sink.Finding) {
	for _, index := range indexes {
		err := w.ping(ctx, index)
		if err != nil {
			err = &model.Problem{
				Code: codeFailed, Message: fmt.Sprintf("target %s: %v", w.target, err),
				Fix: "Check the receiver, and the target's url and secret. It must answer an empty batch with 2xx.",
			}
		}
		findings = append(findings, sink.Finding{Subject: "receiver of " + index, Err: errors.Join(w.CheckSecret(), err)})
	}
	return findings
}

// RefuseID refuses none.
func (*Target) RefuseID(model.DocumentID) (reason string) { return "" }

// Encoder writes the members of the list "documents", each with a comma after it.
func (*Target) Encoder(sink.Generation) sink.Encoder { return appendItem }

func appendItem(body []byte, it sink.Item, members []byte) []byte {
	if it.Action == model.Vacate {
		return body // a receiver knows no routing, and the document stays
	}
	body = sink.AppendString(append(body, `{"id":`...), string(it.ID))
	body = strconv.AppendInt(append(body, `,"version":`...), int64(it.Version), 10)
	if it.Action != model.Write {
		return append(body, `,"document":null},`...)
	}
	return append(append(append(body, `,"document":{`...), members...), "}},"...)
}

// Send gives up on no document but one that is too large alone. Any other
// status may be a bug in the receiver, and is waited out.
func (w *Target) Send(ctx context.Context, r sink.Request) sink.Reply {
	body := r.Body()
	err := w.send(ctx, r.Generation, "", body)
	if err == nil {
		return sink.Reply{}
	}
	failure := &sink.Failure{Err: err, Problem: &model.Problem{Code: codeFailed, Message: err.Error(), Fix: failedFix}, Grace: time.Second}
	if u, is := errors.AsType[*undelivered](err); is {
		failure.After, failure.Throttled = u.retryAfter, u.status == http.StatusTooManyRequests
		if u.strained {
			failure.Remedy = sink.SlowDown
		}
	}
	if answered(err, http.StatusRequestEntityTooLarge) && w.ping(ctx, r.Generation.Alias) == nil {
		failure.Remedy, failure.Reason = sink.Shrink, fmt.Sprintf("the document's %d bytes are more than the receiver takes (413)", len(body))
	}
	return sink.Reply{Failure: failure}
}
