package api

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

const socketName = "waldex.sock"

// Listen opens the socket of a data directory, in place of the one that an
// earlier process left. The caller must hold the directory's lock.
//
// The file stays when the listener closes: by then the lock may have passed to
// another process, and the name to its socket.
func Listen(dataDir string) (net.Listener, error) {
	listener, err := atSocket(dataDir, func(path string) (*net.UnixListener, error) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false)
		if err := os.Chmod(path, 0o600); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		return listener, nil
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open the command socket in %s: %w", dataDir, err)
	}
	return listener, nil
}

// NewClient gives a client of the node that runs in a data directory. Its calls
// fail as Unreachable if none does.
func NewClient(dataDir string) *Client {
	return newClient("the node in "+dataDir, callerGrace, func(ctx context.Context) (net.Conn, error) {
		conn, err := atSocket(dataDir, func(path string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		})
		switch {
		case err == nil:
			return conn, nil
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
			return nil, &Error{
				Kind:    Unreachable,
				Message: "no node is running in " + dataDir,
				Fix:     "Start one with `waldex run`, or name the running node's directory with --data-dir.",
			}
		case errors.Is(err, fs.ErrPermission):
			return nil, &Error{
				Kind:    Failed,
				Message: dataDir + " is private to the user that runs the node",
				Fix:     "Run the command as that user or as root, with sudo.",
			}
		}
		return nil, &Error{Kind: Failed, Message: fmt.Sprintf("cannot reach the node in %s: %v", dataDir, err)}
	})
}

// atSocket calls use with a path of the socket that fits in a socket address,
// which holds about a hundred bytes. Linux gives any directory a short name
// through its descriptor.
func atSocket[T any](dataDir string, use func(path string) (T, error)) (T, error) {
	path := filepath.Join(dataDir, socketName)
	if len(path) < len(syscall.RawSockaddrUnix{}.Path) {
		return use(path)
	}
	dir, err := os.Open(dataDir)
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}
