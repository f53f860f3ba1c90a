package simulation

import (
	"encoding/json"
	"net/http"
	"sync"
	"testing"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/sink"
	"waldex/sink/sinktest"
)

// The model must behave as the real targets do.
func TestModelTarget(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Subject {
		bare := &bareEngine{T: t}
		bare.engine = newEngine(bare)
		target, err := newTarget(bare)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(target.Close)
		catalog := &plan.Catalog{Named: map[plan.TableName]*plan.Table{{Name: "products"}: describe(products, "")}}
		index, err := plan.Build(parse(definition{index: "products", shards: 1})[0], plan.Catalogs{model.DefaultSource: catalog})
		if err != nil {
			t.Fatal(err)
		}
		return sinktest.Subject{Target: target, Plan: index, Holds: bare.holds}
	})
}

// bareEngine is the model of OpenSearch with no network before it, and no checks.
type bareEngine struct {
	*testing.T
	mutex  sync.Mutex
	engine *engine
}

func (b *bareEngine) RoundTrip(sent *http.Request) (*http.Response, error) {
	r, err := readRequest(sent)
	if err != nil {
		return nil, err
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.engine.accept(r)().response(), nil
}

func (b *bareEngine) holds(gen sink.Generation) map[string]json.RawMessage {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	bodies := map[string]json.RawMessage{}
	for at, body := range b.engine.indexes[gen.Name()].documents(true) {
		bodies[string(at.ID)] = json.RawMessage(body)
	}
	return bodies
}

func (b *bareEngine) failf(format string, args ...any)     { b.Errorf(format, args...) }
func (*bareEngine) tracef(string, string, ...any)          {}
func (*bareEngine) changing(*index)                        {}
func (*bareEngine) wrote(*index, operation, *request)      {}
func (*bareEngine) aliased(*index, string, bool, *request) {}
func (*bareEngine) shutOut()                               {}
