package sink

import (
	"errors"
	"testing"

	"waldex/internal/model"
)

func TestAnOlderWriteIsNotSentAfterADeleteWhoseReplyWasLost(t *testing.T) {
	at := Address{ID: "a"}
	write, remove := []Item{{Address: at, Action: model.Write}}, []Item{{Address: at, Action: model.Remove, Deletes: true}}
	fence := NewFence(nil)
	fence.epoch = 1
	fence.open(10)
	fence.open(20)
	send := func(version model.Version, items, acknowledged []Item) (sent int, err error) {
		next := &flight{version: version, items: items, landed: make(chan struct{})}
		if _, err := fence.admit(next); err != nil {
			return 0, err
		}
		fence.land(next, acknowledged, acknowledged == nil)
		return len(next.items), nil
	}
	if sent, err := send(20, remove, nil); sent != 1 || err != nil {
		t.Fatalf("the delete: %d sent, %v", sent, err)
	}
	if sent, err := send(10, write, nil); !errors.Is(err, ErrOutdated) {
		t.Fatalf("while the delete is in doubt: %d sent, %v", sent, err)
	}
	if sent, err := send(20, remove, remove); sent != 1 || err != nil {
		t.Fatalf("the repeated delete: %d sent, %v", sent, err)
	}
	if sent, err := send(10, write, nil); sent != 0 || err != nil {
		t.Errorf("once the delete is acknowledged: %d sent, %v", sent, err)
	}
}
