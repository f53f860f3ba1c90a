package verify

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"

	"waldex/internal/model"
	"waldex/internal/plan"
	"waldex/replication"
	"waldex/sink"
)

const (
	// A forecast's sample ends at so many documents or bytes.
	sampleDocuments, sampleBytes = 1000, 16 << 20
	// sampleKeys is how many rows it is drawn from. A query may return few of them.
	sampleKeys = 20_000
)

// Forecast is what a plan would make of the rows that Postgres has now.
type Forecast struct {
	// Documents counts the ids of the rows that the filter lets through. For a
	// query it is estimated from the sample.
	Documents int64
	// Sample has some of those at random. One that cannot be built has a Reject.
	Sample []model.Document
	// Failed counts the other rows that are rejects: they have no id, or the filter fails on them.
	Failed int64
	// Bodies reads all documents, some at a time, as they are before they get their vectors.
	Bodies func(context.Context, func([][]byte) error) error
}

// Without estimates the documents that are left when so many of the sample are rejects.
func (f Forecast) Without(rejects int) int64 {
	if rejects == 0 {
		return f.Documents
	}
	return f.Documents * int64(len(f.Sample)-rejects) / int64(len(f.Sample))
}

// Foresee reads the root table in short transactions, one at a time. With a
// limit above 0 it stops after about so many rows.
func Foresee(ctx context.Context, index *plan.Index, tables map[model.TableID]*plan.Table, sources map[string]*replication.Source, limit int) (Forecast, error) {
	subject := Subject{Index: sink.Generation{Plan: index}, Tables: tables, Sources: sources, Turns: NewTurns(), Waiting: func(string) {}}
	whole, err := newJoin(subject)
	if err != nil {
		return Forecast{}, err
	}
	c := &rowCounter{join: whole, ids: distinct{seed: maphash.MakeSeed(), hashes: map[uint64]bool{}}}
	// A filter that names an embed or a computed field does not compile without them.
	subject.Index.Plan = filterOf(index)
	if narrow, err := newJoin(subject); err == nil {
		c.join = narrow
	}
	if err := c.count(ctx, limit); err != nil {
		return Forecast{}, err
	}
	forecast := Forecast{Documents: c.passed, Failed: c.failed}
	if !index.UniqueID {
		forecast.Documents = c.ids.count()
	}
	sampling := *whole
	if forecast.Bodies, err = whole.bodies, sampling.withVectors(noVectors); err == nil {
		err = forecast.draw(ctx, &sampling, c.keys)
	}
	return forecast, err
}

// filterOf gives a plan with the same ids and filter, and empty documents.
func filterOf(index *plan.Index) *plan.Index {
	narrow, root := *index, plan.Node{}
	if index.Root != nil {
		root = *index.Root
	}
	root.Fields, root.Embeds, root.Computed, root.Exclude, root.Spread = nil, nil, nil, nil, nil
	narrow.Root, narrow.Query, narrow.Edges = &root, nil, index.Edges[:1]
	return &narrow
}

// rowCounter counts the rows that pass a filter, and keeps the keys of some at random.
type rowCounter struct {
	*join
	passed, failed int64
	ids            distinct
	keys           []rowKey
}

func (c *rowCounter) count(ctx context.Context, limit int) error {
	var after []string
	for read := 0; limit == 0 || read < limit; {
		keys, next, err := c.keysAfter(ctx, after, largestBatch, nil)
		if err == nil {
			err = c.judge(ctx, keys)
		}
		if err != nil || next == nil {
			return err
		}
		after, read = next, read+len(keys)
	}
	return nil
}

func (c *rowCounter) judge(ctx context.Context, keys []rowKey) error {
	if c.index.Root.Where == "" && c.index.UniqueID {
		for _, key := range keys {
			c.pass(key)
		}
		return nil
	}
	return c.documents(ctx, keys, nil, func(documents []document) error {
		for _, doc := range documents {
			switch {
			case doc.rejected():
				c.failed++
			case doc.passes || doc.flaw != nil:
				c.pass(doc.key)
				c.ids.add(doc.ID)
			}
		}
		return nil
	})
}

func (d *document) rejected() bool { return d.flaw != nil && !errors.Is(d.flaw, errUnknowable) }

func (c *rowCounter) pass(key rowKey) {
	c.passed++
	if len(c.keys) < sampleKeys {
		c.keys = append(c.keys, key)
	} else if i := rand.N(c.passed); i < sampleKeys {
		c.keys[i] = key
	}
}

// draw builds documents of the keys until the sample is full.
func (f *Forecast) draw(ctx context.Context, j *join, keys []rowKey) error {
	rand.Shuffle(len(keys), func(a, b int) { keys[a], keys[b] = keys[b], keys[a] })
	var tried, absent int64
	room := sampleBytes
	full := func() bool { return room <= 0 || len(f.Sample) == sampleDocuments }
	for some := range slices.Chunk(keys, firstBatch) {
		err := j.documents(ctx, some, nil, func(documents []document) error {
			for i := 0; i < len(documents) && !full(); i++ {
				doc := &documents[i]
				tried++
				switch {
				case doc.rejected():
					f.Sample = append(f.Sample, model.Document{ID: doc.ID, Reject: doc.flaw.Error()})
				case doc.body != nil:
					f.Sample = append(f.Sample, model.Document{Action: model.Write, ID: doc.ID, Routing: doc.Routing, Body: doc.body})
					room -= len(doc.body)
				case doc.flaw == nil:
					absent++
				}
			}
			return nil
		})
		if err != nil {
			return err
		} else if full() {
			break
		}
	}
	if j.index.Query != nil && tried > 0 {
		f.Documents = f.Documents * (tried - absent) / tried
	}
	return nil
}

// distinct counts different ids in bounded memory: exactly up to mostHashes, and
// beyond that from the share of them whose hashes end in so many zeros.
type distinct struct {
	seed   maphash.Seed
	zeros  int
	hashes map[uint64]bool
}

const mostHashes = 1 << 17

func (d *distinct) add(id model.DocumentID) {
	if hash := maphash.String(d.seed, string(id)); bits.TrailingZeros64(hash) >= d.zeros {
		d.hashes[hash] = true
	}
	if len(d.hashes) > mostHashes {
		d.zeros++
		maps.DeleteFunc(d.hashes, func(hash uint64, _ bool) bool { return bits.TrailingZeros64(hash) < d.zeros })
	}
}

func (d *distinct) count() int64 { return int64(len(d.hashes)) << d.zeros }
