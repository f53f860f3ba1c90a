package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"waldex/internal/api"
	"waldex/internal/certs"
	"waldex/raftstate/consensus"
)

// expiryNotice is how long before its end an operator's certificate is warned of.
const expiryNotice = 30 * 24 * time.Hour

// variables stand for the flags that are not given.
var variables = map[string]string{
	"node": "WALDEX_NODE", "data-dir": "WALDEX_DATA_DIR", "http": "WALDEX_HTTP", "log-format": "WALDEX_LOG_FORMAT",
	"server": "WALDEX_SERVER", "tls": "WALDEX_TLS",
}

const localOnly = "local"

// local marks a command that works on this machine, so that --server cannot mean anything.
func local(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{localOnly: "yes"}
	return cmd
}

// completeFlags fills in flags from their variables, and refuses those that contradict each other.
func (o *options) completeFlags(cmd *cobra.Command) error {
	flags := cmd.Flags()
	for name, variable := range variables {
		if flag, value := flags.Lookup(name), os.Getenv(variable); flag != nil && !flag.Changed && value != "" {
			if err := flag.Value.Set(value); err != nil {
				return fmt.Errorf("$%s: %w", variable, err)
			}
		}
	}
	if cmd.Annotations[localOnly] != "" || flags.Changed("data-dir") && !flags.Changed("server") {
		o.server = ""
	}
	switch remote := flags.Changed("server") || flags.Changed("tls"); {
	case remote && cmd.Annotations[localOnly] != "":
		return fmt.Errorf("`%s` works only on this machine, so it takes neither --server nor --tls", cmd.CommandPath())
	case remote && flags.Changed("data-dir"):
		return errors.New("--data-dir names a node on this machine, so it goes with neither --server nor --tls")
	case remote && o.server == "":
		return errors.New("--server or $WALDEX_SERVER must name a member, as in a.example:7300")
	}
	return nil
}

func (o *options) remoteClient() (*api.Client, error) {
	var servers []string
	for server := range strings.SplitSeq(o.server, ",") {
		server = strings.TrimSpace(server)
		host, port, _ := net.SplitHostPort(server)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
			return nil, usageError{errors.New("--server or $WALDEX_SERVER takes HOST:PORT as in cluster.members, with commas between several: a.example:7300,b.example:7300")}
		}
		servers = append(servers, server)
	}
	if o.tls == "" {
		return nil, usageError{errors.New("--server needs --tls FOLDER or $WALDEX_TLS\n    `waldex certs DIR --operator NAME` writes that folder, as DIR/NAME")}
	}
	credentials, err := certs.LoadOperator(o.tls)
	if err != nil {
		return nil, fmt.Errorf("--tls: %w", err)
	}
	if expires, _ := credentials.Check(); time.Until(expires) < expiryNotice {
		fmt.Fprint(os.Stderr, wrapped("", fmt.Sprintf("warning: the certificate in %s expires on %s. To renew it, delete its tls.crt and run `waldex certs DIR --operator NAME` again.",
			o.tls, expires.UTC().Format(time.DateOnly))))
	}
	return api.NewRemoteClient(servers, func(ctx context.Context, hostPort string) (net.Conn, bool, error) {
		return consensus.DialAsOperator(ctx, hostPort, credentials)
	}), nil
}
