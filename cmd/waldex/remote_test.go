package main

import (
	"strings"
	"testing"

	"waldex/testenv"
)

func TestVariablesStandForFlags(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		env, call string
		code      int
		want      string
	}{
		{"WALDEX_DATA_DIR=there", "status", 1, "no node is running in there"},
		{"WALDEX_DATA_DIR=there", "status --data-dir here", 1, "no node is running in here"},
		{"WALDEX_DATA_DIR=there WALDEX_SERVER=127.0.0.1:1", "status", 2, "needs --tls"},
		{"WALDEX_SERVER=127.0.0.1:1", "status --data-dir here", 1, "no node is running in here"},
		{"WALDEX_SERVER=127.0.0.1:1 WALDEX_TLS=absent", "status", 1, "absent/ca.crt"},
		{"WALDEX_SERVER=127.0.0.1:1", "version", 0, "waldex"},
		{"WALDEX_LOG_FORMAT=xml", "run -c -", 2, "text or json"},
		{"WALDEX_HTTP=7301", "run -c -", 2, "host:port"},
		{"WALDEX_NODE=a/b", "run -c -", 2, "the node's name"},
		{"WALDEX_NODE=a/b", "run -c - --node a", 2, "DATABASE_URL"},
		{"", "status --server https://127.0.0.1:1", 2, "HOST:PORT"},
		{"", "status --server=", 2, "must name a member"},
		{"", "status --tls folder", 2, "must name a member"},
		{"", "status --server 127.0.0.1:1 --data-dir here", 2, "goes with neither"},
		{"", "member recover --yes --server 127.0.0.1:1", 2, "only on this machine"},
		{"", "certs empty --operator ci", 1, "has no ca.crt"},
		{"", "certs empty --operator ../ci", 2, "cannot name an operator"},
	} {
		t.Run(c.env+" "+c.call, func(t *testing.T) {
			command := testenv.Command{Args: strings.Fields(c.call), Env: append(strings.Fields(c.env), noSecrets...), Dir: dir, Stdin: shopConfig(t, "products")}
			expect(t, command.Run(), c.code, c.want)
		})
	}
}
