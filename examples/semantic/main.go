// Semantic searches products by meaning, with a real model on this machine.
//
//	go run ./examples/semantic
package main

import (
	"context"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"waldex/internal/embedding"
	"waldex/internal/model"
	"waldex/testenv"
)

var (
	//go:embed schema.sql
	schema string
	//go:embed waldex.yaml
	config string
	//go:embed server.py
	server string
)

const (
	query  = "staying dry when it rains"
	update = `UPDATE products SET title = 'Waterproof poncho', description = 'Keeps you from getting wet in a downpour.' WHERE id = 4`
)

var miniLM = model.VectorSpace{Model: "all-MiniLM-L6-v2", Dimensions: 384}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	err := errors.New("interrupted")
	select {
	case err = <-done:
	case <-ctx.Done():
	}
	if testenv.Shutdown(); err != nil {
		fmt.Fprintln(os.Stderr, "semantic:", err)
		os.Exit(1)
	}
}

// example is the running servers.
type example struct {
	db       *testenv.DB
	search   *testenv.OpenSearch
	embedder *embedding.Client
	node     *testenv.Node
}

func run(ctx context.Context) error {
	fmt.Println("Starting the model, Postgres, the search engine and waldex. The first run downloads them.")
	var e example
	if err := e.start(ctx); err != nil {
		return err
	}
	if err := e.find(ctx, "Folding umbrella"); err != nil {
		return err
	}
	fmt.Println(update)
	if err := e.db.Run(update); err != nil {
		return err
	}
	return e.find(ctx, "Waterproof poncho")
}

func (e *example) start(ctx context.Context) error {
	url, err := e.startModel(ctx)
	if err != nil {
		return err
	}
	search, err := testenv.StartOpenSearch(testenv.OpenSearchOptions{})
	if err != nil {
		return err
	}
	postgres, err := testenv.StartPostgres(testenv.PostgresOptions{})
	if err != nil {
		return err
	}
	if e.db, err = postgres.CreateDatabase("shop"); err != nil {
		return err
	}
	if err := e.db.Run(schema); err != nil {
		return err
	}
	e.search = search.OpenSearch
	if e.node, err = testenv.PrepareNode(testenv.NodeOptions{Config: config, Env: append(testenv.Connections(e.db, e.search), "EMBEDDER_URL="+url)}); err != nil {
		return err
	}
	return e.node.Start()
}

func (e *example) startModel(ctx context.Context) (url string, err error) {
	prefix, err := testenv.Install("onnxruntime", "1", "tokenizers", "huggingface_hub")
	if err != nil {
		return "", err
	}
	port, err := testenv.FreePort()
	if err != nil {
		return "", err
	}
	url = fmt.Sprintf("http://127.0.0.1:%d/v1", port)
	if e.embedder, err = embedding.New(url, "", 0); err != nil {
		return "", err
	}
	program, err := testenv.StartProgram(exec.Command(filepath.Join(prefix, "bin", "python"), "-c", server, fmt.Sprint(port)))
	if err != nil {
		return "", err
	}
	return url, program.Await(func() error { return e.embedder.Check(ctx, miniLM) })
}

// find searches as an application would: it has the model embed the query, and asks for the nearest documents.
func (e *example) find(ctx context.Context, want string) error {
	if err := e.node.WaitFor(testenv.Patience); err != nil {
		return err
	}
	answers, err := e.embedder.Embed(ctx, embedding.Request{Space: miniLM, Texts: []string{query}})
	if err != nil {
		return err
	}
	vector := make([]float32, miniLM.Dimensions)
	if _, err := binary.Decode(answers[0].Values, binary.LittleEndian, vector); err != nil {
		return err
	}
	hits, err := e.search.Nearest(testenv.Engine(), "products", "embedding", vector, 3)
	if err != nil || len(hits) == 0 {
		return errors.Join(errors.New("the search found nothing"), err)
	}
	var best struct{ Title, Description string }
	if err := json.Unmarshal(hits[0].Source, &best); err != nil {
		return err
	}
	fmt.Printf("%q finds: %s. %s\n", query, best.Title, best.Description)
	if best.Title != want {
		return fmt.Errorf("that should have been the %s", want)
	}
	return nil
}
