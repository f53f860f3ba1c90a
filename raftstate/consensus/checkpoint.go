package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// transferIdle is how long a checkpoint's stream may stand still.
	transferIdle = 30 * time.Second
	// installTimeout allows for the follower's Machine being in a long Apply.
	installTimeout = 5 * time.Minute
)

// A checkpoint travels as a manifest, then for each file a fileHeader, its bytes
// and their CRC-32C. The follower answers with a receipt once it is installed.
type (
	manifest struct {
		Applied uint64 `json:"applied"`
		Files   int    `json:"files"`
	}
	fileHeader struct {
		Name string `json:"name"`
		Size int64  `json:"size"`
	}
	receipt struct {
		Error string `json:"error"`
	}
)

// idleConn fails a read or a write that makes no progress.
type idleConn struct {
	net.Conn
	limit time.Duration
}

func (c idleConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.limit)) // If that fails, so does the read.
	return c.Conn.Read(p)
}

func (c idleConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.limit))
	return c.Conn.Write(p)
}

// sendCheckpoint brings a follower's store up to an applied index, unless it is
// there already.
func (r *replica) sendCheckpoint(target raft.ServerAddress, needed uint64) error {
	id, hostPort := splitAddress(target)
	follower := r.node.ask(r.ctx, nameOf(id), hostPort)
	if follower.err != nil {
		return follower.err
	}
	if !follower.runs(id) {
		return fmt.Errorf("%s is not running at %s", id, hostPort)
	}
	if follower.Durable >= needed {
		return nil
	}

	dir := r.node.dir.path(transferDir, randomID())
	defer func() { _ = os.RemoveAll(dir) }() // The next start removes what is left.
	applied, err := r.store.checkpoint(dir)
	if err != nil {
		if errors.Is(err, ErrDamaged) {
			r.fail(err)
		}
		r.node.cfg.Logger.Warn("cannot make a checkpoint", "member", nameOf(id), "error", err)
		return err
	}
	conn, err := r.streams.dial(target, forCheckpoint)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	r.node.cfg.Logger.Info("sending the store to a member that is behind the log", "member", nameOf(id))
	var answer receipt
	err = writeCheckpoint(idleConn{conn, transferIdle}, dir, applied)
	if err == nil {
		err = readMessage(idleConn{conn, installTimeout}, &answer)
	}
	if answer.Error != "" {
		err = errors.New(answer.Error)
	}
	if err != nil && r.ctx.Err() == nil {
		r.node.cfg.Logger.Warn("sending the store failed, and will be tried again", "member", nameOf(id), "error", err)
	}
	return err
}

func (r *replica) receiveCheckpoint(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	if !r.receiving.TryLock() {
		return
	}
	defer r.receiving.Unlock()

	r.node.cfg.Logger.Info("receiving the store from the leader")
	dir := r.node.dir.path(transferDir, randomID())
	defer func() { _ = os.RemoveAll(dir) }()
	stream := idleConn{conn, transferIdle}
	applied, err := readCheckpoint(stream, dir)
	if err == nil {
		err = r.store.install(r.ctx, dir, applied)
	}
	var answer receipt
	if err != nil {
		answer.Error = err.Error()
		r.node.cfg.Logger.Warn("receiving the store failed", "error", err)
		if OutOfSpace(err) {
			r.fail(fmt.Errorf("receive the store from the leader: %w", err))
		}
	}
	_ = writeMessage(stream, answer) // A leader that misses it asks again.
}

func writeCheckpoint(w io.Writer, dir string, applied uint64) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if err := writeMessage(w, manifest{Applied: applied, Files: len(files)}); err != nil {
		return err
	}
	for _, file := range files {
		if err := writeFile(w, filepath.Join(dir, file.Name())); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := writeMessage(w, fileHeader{Name: info.Name(), Size: info.Size()}); err != nil {
		return err
	}
	sum := crc32.New(castagnoli)
	if _, err := io.CopyN(io.MultiWriter(w, sum), file, info.Size()); err != nil {
		return err
	}
	return binary.Write(w, binary.BigEndian, sum.Sum32())
}

// readCheckpoint creates dir, and returns once the whole of it is durable.
func readCheckpoint(r io.Reader, dir string) (applied uint64, err error) {
	var contents manifest
	if err := readMessage(r, &contents); err != nil {
		return 0, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return 0, err
	}
	for range contents.Files {
		if err := readFile(r, dir); err != nil {
			return 0, err
		}
	}
	return contents.Applied, syncDir(dir)
}

func readFile(r io.Reader, dir string) (err error) {
	var header fileHeader
	if err := readMessage(r, &header); err != nil {
		return err
	}
	if !filepath.IsLocal(header.Name) || header.Name != filepath.Base(header.Name) {
		return fmt.Errorf("the checkpoint has a file named %q", header.Name)
	}
	file, err := os.OpenFile(filepath.Join(dir, header.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	sum := crc32.New(castagnoli)
	if _, err := io.CopyN(io.MultiWriter(file, sum), r, header.Size); err != nil {
		return err
	}
	var want uint32
	if err := binary.Read(r, binary.BigEndian, &want); err != nil {
		return err
	}
	if sum.Sum32() != want {
		return fmt.Errorf("the checkpoint's file %s arrived with a wrong checksum", header.Name)
	}
	return file.Sync()
}
