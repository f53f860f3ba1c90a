// Demo starts Postgres, OpenSearch and three waldex nodes on loopback, and shows
// a search, a change and a failover. `make demo` runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"

	"waldex/testenv"
)

func main() {
	keep := flag.Bool("keep", false, "stay up until Ctrl-C, and print how to connect")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	done := make(chan error, 1)
	go func() { done <- run(*keep) }()
	var err error
	select {
	case err = <-done:
		if err == nil && *keep {
			<-ctx.Done()
		}
	case <-ctx.Done():
		err = errors.New("interrupted")
	}
	testenv.Shutdown()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(keep bool) error {
	d := &demo{out: os.Stdout, alias: "products"}
	d.step("Starting Postgres and OpenSearch, and building waldex. The first run also downloads the two servers.")
	var starts errgroup.Group
	starts.Go(func() error {
		server, err := testenv.StartOpenSearch(testenv.OpenSearchOptions{})
		if err == nil {
			d.search = server.OpenSearch
		}
		return err
	})
	starts.Go(func() error {
		server, err := testenv.StartPostgres(testenv.PostgresOptions{})
		if err == nil {
			d.db, err = server.CreateDatabase("shop")
		}
		return err
	})
	starts.Go(func() error {
		_, err := testenv.Binary()
		return err
	})
	if err := starts.Wait(); err != nil {
		return err
	}
	if err := d.show(); err != nil {
		return err
	}
	if keep {
		return d.explainConnecting()
	}
	d.step("Done. `make demo KEEP=1` leaves all this running for you to try.")
	return nil
}
