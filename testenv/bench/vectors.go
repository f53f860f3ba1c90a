package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"waldex/internal/embedding"
	"waldex/internal/model"
	"waldex/testenv"
)

const (
	vectorDimensions = 384
	// The embedder works on so many calls at once, and takes so long for each text: 1,000 a second in all.
	embedderWorkers, embedderTextTime = 4, 4 * time.Millisecond
	// bareTexts keep every worker busy to the end, so they show the embedder's best rate.
	bareTexts = 10 * embedderWorkers * embedding.MaxTexts
)

// notes replaces the table of that name, in which every text is another.
func (b *bench) notes(count int) {
	b.exec(fmt.Sprintf(`DROP TABLE IF EXISTS notes;
		CREATE TABLE notes (id int PRIMARY KEY, body text NOT NULL);
		INSERT INTO notes SELECT i, 'topic' || i %% 100 || ' ' || md5(i::text) FROM generate_series(1, %d) i`, count))
	b.tidy()
}

func (b *bench) noteOptions(embedder *testenv.Embedder, to, targets string) testenv.NodeOptions {
	return b.postOptions(fmt.Sprintf(`  %s:
    table: notes
    columns: [id, body]
    to: [%s]
    vectors: {embedding: {embedder: main, model: test, dimensions: %d, text: body}}
embedders: {main: {url: %q}}
%s`, alias, to, vectorDimensions, embedder.URL, targets))
}

// vectors compares a first load with a bare client of the embedder, and a rebuild with raw bulk.
func (b *bench) vectors() {
	count, embedder := b.texts, testenv.StartEmbedder()
	defer embedder.Close()
	b.notes(count)
	workers := make(chan struct{}, embedderWorkers)
	var first, last atomic.Pointer[time.Time]
	embedder.Follow(func(_ http.ResponseWriter, call *testenv.EmbeddingCall) bool {
		first.CompareAndSwap(nil, new(time.Now()))
		workers <- struct{}{}
		time.Sleep(time.Duration(len(call.Input)) * embedderTextTime)
		last.Store(new(time.Now()))
		<-workers
		return false
	})
	// busy gives the time from the embedder's first call to its last answer.
	busy := func(texts int, work func()) time.Duration {
		first.Store(nil)
		work()
		wantPaid(embedder, texts)
		return last.Load().Sub(*first.Load())
	}

	var bares, embeds []time.Duration
	raws := &baseline{name: ofRawBulk}
	var loads, rebuilds costs
	for range b.runs {
		some := min(count, bareTexts)
		bares = append(bares, busy(some, func() { b.embedBare(embedder, some) })*time.Duration(count)/time.Duration(some))
		var node *testenv.Node
		embeds = append(embeds, busy(count, func() {
			var took time.Duration
			node, took = b.firstLoad(b.noteOptions(embedder, "opensearch", ""))
			loads.add(took, must(node.Usage()), diskUse(node.DataDir))
		}))
		raw := b.rawOfIndex()
		if testenv.Engine() == model.OpenSearch {
			raw.settings = map[string]any{"knn": true, "knn.derived_source.enabled": false}
		}
		// A tenth of the documents shows which way of sending is faster.
		sample := *raw
		sample.starts = raw.starts[:count/10+1]
		small, _ := sample.send(250, 4)
		raw.size, raw.concurrency = 250, 4
		if large, _ := sample.send(1000, 2); large < small {
			raw.size, raw.concurrency = 1000, 2
		}
		raw.takeTurn()
		raws.turns = append(raws.turns, raw.fastest())
		rebuilds.work(node, func() { command(node, "reindex", alias) })
		wantPaid(embedder, 0)
		b.compareNotes(count)
		b.close(node)
	}
	b.atLeast("embedding in a first load, of a bare client", median(embeds), slices.Min(bares), 0.9)
	b.note("first load with vectors", "%s", &loads)
	b.ofBaseline("rebuild with vectors", rebuilds.took(), raws, 0.8)
	b.note("rebuild with vectors", "%s", &rebuilds)
}

func wantPaid(embedder *testenv.Embedder, texts int) {
	if paid := len(embedder.Paid()); paid != texts {
		check(fmt.Errorf("the embedder was sent %d texts, and not %d", paid, texts))
	}
}

// embedBare sends so many of the texts, and discards the replies.
func (b *bench) embedBare(embedder *testenv.Embedder, count int) {
	texts := must(pgx.CollectRows(must(b.conn.Query(context.Background(), "SELECT body FROM notes LIMIT $1", count)), pgx.RowTo[string]))
	var calls errgroup.Group
	calls.SetLimit(2 * embedderWorkers)
	for some := range slices.Chunk(texts, embedding.MaxTexts) {
		body := must(json.Marshal(testenv.EmbeddingCall{Model: "test", Input: some, Dimensions: vectorDimensions}))
		calls.Go(func() error {
			reply, err := http.Post(embedder.URL+"/embeddings", "application/json", bytes.NewReader(body))
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			_, err = io.Copy(io.Discard, reply.Body)
			return err
		})
	}
	check(calls.Wait())
}

// compareNotes checks that there are so many documents, each with the vector of its text.
func (b *bench) compareNotes(count int) {
	check(b.search.EachDocument(alias, func(hit testenv.Hit) error {
		var note struct {
			Body      string
			Embedding []float32
		}
		count--
		if err := json.Unmarshal(hit.Source, &note); err != nil || !slices.Equal(note.Embedding, testenv.VectorOf("test", note.Body, vectorDimensions)) {
			return errors.Join(fmt.Errorf("note %s lacks the vector of its text", hit.ID), err)
		}
		return nil
	}))
	if count != 0 {
		check(fmt.Errorf("%d notes are missing", count))
	}
}

// manyVectors sends 20 times the texts to a webhook that discards them, with an embedder that takes no time.
func (b *bench) manyVectors() {
	count, embedder := 20*b.texts, testenv.StartEmbedder()
	defer embedder.Close()
	b.notes(count)
	var received atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // What is cut short is sent again.
		received.Add(int64(bytes.Count(body, []byte(`"embedding":[`))))
	}))
	defer receiver.Close()
	targets := fmt.Sprintf("targets: {discard: {webhook: {url: %q, secret: whsec_%s}}}\n", receiver.URL, bytes.Repeat([]byte("A"), 32))
	node, took := b.firstLoad(b.noteOptions(embedder, "discard", targets))
	var load costs
	load.add(took, must(node.Usage()), diskUse(node.DataDir))
	if wantPaid(embedder, count); received.Load() < int64(count) {
		check(fmt.Errorf("the receiver got %d of %d vectors", received.Load(), count))
	}
	b.close(node)
	b.note(fmt.Sprintf("%d vectors, first load", count), "%s", &load)
	b.under(fmt.Sprintf("%d vectors, peak resident", count), load.peak(), 400*megabyte)
}
