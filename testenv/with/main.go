// With runs a command with one server of each engine and one build of waldex for all the test processes under it.
//
//	go run ./testenv/with go test ./...
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: go run ./testenv/with COMMAND [ARG...]")
		os.Exit(2)
	}
	err := run(os.Args[1], os.Args[2:])
	testenv.Shutdown()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(exit.ExitCode(), 1))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(program string, args []string) error {
	engines := []model.Engine{model.OpenSearch, model.Elasticsearch}
	for _, engine := range engines {
		go func() { _, _ = testenv.FindSearch(engine) }() // starts during the build; the next call gets the result
	}
	binary, err := testenv.Binary()
	if err != nil {
		return err
	}
	env := append(os.Environ(), "WALDEX_TEST_BINARY="+binary)
	for _, engine := range engines {
		search, err := testenv.FindSearch(engine)
		if err != nil {
			return err
		}
		env = append(env, testenv.ServerVariable(engine)+"="+search.URL)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // the death signal follows the thread that forks
	return cmd.Run()
}
