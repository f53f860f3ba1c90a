package sinktest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"waldex/internal/model"
	"waldex/sink"
)

// Write gives a document whose one field is n.
func Write(id string, n int) model.Document {
	return model.Document{Action: model.Write, ID: model.DocumentID(id), Body: fmt.Appendf(nil, `{"n":%d}`, n)}
}

// Remove gives the removal of a document.
func Remove(id string) model.Document {
	return model.Document{Action: model.Remove, ID: model.DocumentID(id)}
}

// Routed gives a document with a routing.
func Routed(doc model.Document, routing string) model.Document {
	doc.Routing = routing
	return doc
}

// Padded gives count documents of about size bytes, whose n is the version that they are meant for.
func Padded(count, size int, version model.Version) (docs []model.Document) {
	for i := range count {
		doc := Write(fmt.Sprint(i), 0)
		doc.Body = fmt.Appendf(nil, `{"n":%d,"pad":%q}`, version, strings.Repeat("x", size))
		docs = append(docs, doc)
	}
	return docs
}

// Flush adds documents to a batch, and ends it.
func Flush(batch *sink.Batch, docs []model.Document) ([]model.Reject, error) {
	for _, doc := range docs {
		if batch.Add(doc) != nil {
			break
		}
	}
	return batch.Flush()
}

// HasCode wants a problem with a code and a fix.
func HasCode(err error, code string) error {
	if problem, _ := errors.AsType[*model.Problem](err); problem == nil || problem.Code != code || problem.Fix == "" {
		return fmt.Errorf("got %#v, want the problem %s", err, code)
	}
	return nil
}

// WantRejects wants just these rejects, each with a part of its reason.
func WantRejects(t *testing.T, rejects []model.Reject, reasons map[model.DocumentID]string) {
	t.Helper()
	if len(rejects) != len(reasons) {
		t.Fatalf("got the rejects %.200v, want those of %.20q", rejects, slices.Collect(maps.Keys(reasons)))
	}
	for _, reject := range rejects {
		if reason, wanted := reasons[reject.ID]; !wanted || !strings.Contains(reject.Reason, reason) {
			t.Errorf("%.20q was rejected with %q, want %q", reject.ID, reject.Reason, reason)
		}
	}
}
