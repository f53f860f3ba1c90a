package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// callerHeader tells the leader who gave a call that a member passes on.
const callerHeader = "Waldex-Caller"

type callerKey struct{}

func callerOf(ctx context.Context) string {
	caller, _ := ctx.Value(callerKey{}).(string)
	return caller
}

// withCaller notes who is at the other end of a connection, as the kernel or a certificate shows it.
func withCaller(ctx context.Context, conn net.Conn) context.Context {
	switch conn := conn.(type) {
	case interface{ Caller() string }:
		return context.WithValue(ctx, callerKey{}, conn.Caller())
	case *net.UnixConn:
		return context.WithValue(ctx, callerKey{}, localUser(conn))
	}
	return ctx
}

// withPassedCaller believes the header only on a member's connection, which has no caller of its own.
func withPassedCaller(ctx context.Context, header string) context.Context {
	if caller, err := url.PathUnescape(header); err == nil && callerOf(ctx) == "" {
		return context.WithValue(ctx, callerKey{}, caller)
	}
	return ctx
}

func localUser(conn *net.UnixConn) string {
	var peer *syscall.Ucred
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if found, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
				peer = found
			}
		})
	}
	if peer == nil {
		return "a local user"
	}
	uid := strconv.FormatUint(uint64(peer.Uid), 10)
	caller := "user " + userName(uid)
	// The login's id stays the same under sudo. It is 2³² - 1 where nobody logged in.
	login, _ := os.ReadFile(fmt.Sprintf("/proc/%d/loginuid", peer.Pid))
	if id := string(login); id != "" && id != uid && id != "4294967295" {
		caller += ", logged in as " + userName(id)
	}
	return caller
}

func userName(uid string) string {
	if account, err := user.LookupId(uid); err == nil {
		return account.Username
	}
	return uid
}

// announce logs a call where it comes in, before it can take effect.
func (c Call[Request, Reply]) announce(ctx context.Context, s *Server, request Request) {
	if !c.reads {
		s.node.Logger.Info("command received", c.logged(ctx, request)...)
	}
}

// recorded logs what the leader made of a call.
func (c Call[Request, Reply]) recorded(s *Server, answer func(context.Context, Request) (Reply, error)) func(context.Context, Request) (Reply, error) {
	if c.reads {
		return answer
	}
	return func(ctx context.Context, request Request) (Reply, error) {
		reply, err := answer(ctx, request)
		// An error's text may quote a row, and the caller has it.
		if err == nil {
			s.node.Logger.Info("command accepted", c.logged(ctx, request)...)
		} else if KindOf(err) != NoLeader {
			s.node.Logger.Info("command failed", c.logged(ctx, request)...)
		}
		return reply, err
	}
}

// loggedNames are the fields of requests that hold no row data.
var loggedNames = []string{"index", "tenant", "to", "tables", "database", "name", "address"}

// logged describes a call by its caller, the things that it names and its switches.
func (c Call[Request, Reply]) logged(ctx context.Context, request Request) []any {
	caller := cmp.Or(callerOf(ctx), "an older member")
	attributes := []any{"command", strings.ReplaceAll(strings.TrimPrefix(c.path, "/v1/"), "/", " "), "by", caller}
	var subject any = request
	if apply, is := subject.(ApplyRequest); is {
		var names []string
		for _, change := range apply.Options.Shown {
			names = append(names, change.Name)
		}
		subject, attributes = apply.Options, append(attributes, "indexes", slices.Compact(names))
	}
	var fields map[string]any
	if text, err := json.Marshal(subject); err != nil || json.Unmarshal(text, &fields) != nil {
		return attributes
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if value := fields[name]; value == true || slices.Contains(loggedNames, name) && value != nil && value != "" {
			attributes = append(attributes, name, value)
		}
	}
	return attributes
}
