package consensus

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"waldex/internal/model"
	"waldex/testenv"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // These tests wait for timers, not for cores.
	testenv.Main(m)
}

// list is a Machine that keeps the first word of each entry. What was not
// flushed is lost when it closes, so every stop is a power cut to it.
type list struct {
	mu    sync.Mutex
	dir   string
	state listState

	// gate is held by a test to make Apply wait.
	gate        sync.RWMutex
	checkpoints atomic.Int32
	// sending, if set, is called once a checkpoint is made and before it is sent.
	sending atomic.Pointer[func()]
}

type listState struct {
	Applied uint64
	Words   []string
}

const listFile = "list.json"

func (l *list) Open(dir string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dir, l.state = dir, listState{}
	if err := readJSON(filepath.Join(dir, listFile), &l.state); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (l *list) read() listState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

func (l *list) Apply(index uint64, entry []byte) (refusal, failure error) {
	l.gate.RLock()
	defer l.gate.RUnlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	word, _, _ := strings.Cut(string(entry), " ")
	l.state = listState{index, append(l.state.Words, strings.Clone(word))}
	return nil, nil
}

func (l *list) Checkpoint(dir string) (uint64, error) {
	state := l.read()
	err := errors.Join(os.Mkdir(dir, 0o700), writeJSON(filepath.Join(dir, listFile), state))
	l.checkpoints.Add(1)
	if sending := l.sending.Load(); sending != nil {
		(*sending)()
	}
	return state.Applied, err
}

// raiseWord is the entry that takes a list to format 2.
const raiseWord = "raise"

func (l *list) Format() model.Format {
	if slices.Contains(l.read().Words, raiseWord) {
		return 2
	}
	return model.FirstFormat
}

func (l *list) Applied() uint64      { return l.read().Applied }
func (l *list) Flush() error         { return writeJSON(filepath.Join(l.dir, listFile), l.read()) }
func (l *list) Failed() <-chan error { return nil }
func (l *list) Close() error         { return nil }

// member is a Node across restarts.
type member struct {
	*Node
	cfg     Config
	machine *list
	cluster *cluster
	// cut drops all its traffic with the others.
	cut atomic.Bool

	cancel context.CancelFunc
	ended  chan error
}

// cluster runs members in this process, over loopback, with a short log.
type cluster struct {
	t       *testing.T
	members []*member
	term    atomic.Pointer[Term]
	words   atomic.Int64

	mu    sync.Mutex
	acked []string
}

const testKeepBytes = 128 << 10

func newCluster(t *testing.T, names ...string) *cluster {
	c, addresses := &cluster{t: t}, map[string]string{}
	for _, name := range names {
		addresses[name] = testenv.FreeAddress(t)
	}
	for _, name := range names {
		c.prepare(name, addresses)
	}
	return c
}

// runCluster returns a, b and c once they hold a few entries.
func runCluster(t *testing.T) *cluster {
	c := newCluster(t, "a", "b", "c")
	c.start()
	c.write(3)
	c.awaitConverged()
	return c
}

func (c *cluster) prepare(name string, addresses map[string]string) *member {
	m := &member{cluster: c, machine: new(list)}
	m.cfg = Config{
		Name: name, DataDir: filepath.Join(c.t.TempDir(), "data"), Members: addresses, Version: "1.0", Format: 1, Machine: m.machine,
		Logger: slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("node", name), keepBytes: testKeepBytes, connect: m.connect,
	}
	c.members = append(c.members, m)
	c.t.Cleanup(m.stop)
	return m
}

// start starts every member that is stopped.
func (c *cluster) start() {
	for _, m := range c.members {
		if m.ended == nil {
			m.start()
		}
	}
}

func (c *cluster) running() []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.ended == nil || m.cut.Load() })
}

func (m *member) start() {
	node, err := Open(m.cfg)
	testenv.Must(m.cluster.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	m.Node, m.cancel, m.ended = node, cancel, ended
	go func() {
		ended <- node.Run(ctx, func(_ context.Context, term *Term) { m.cluster.term.Store(term) })
	}()
}

func (m *member) stop() {
	if m.ended == nil {
		return
	}
	m.cancel()
	if err := <-m.ended; err != nil {
		m.cluster.t.Errorf("member %s ended with: %v", m.cfg.Name, err)
	}
	m.ended = nil
}

// failure waits for the member to stop by itself.
func (m *member) failure() error {
	select {
	case err := <-m.ended:
		m.ended = nil
		return err
	case <-time.After(testenv.Patience):
		return errors.New("it is still running")
	}
}

func (m *member) wipe() {
	m.stop()
	testenv.Must(m.cluster.t, os.RemoveAll(m.cfg.DataDir))
}

func (m *member) path(names ...string) string {
	return filepath.Join(m.cfg.DataDir, filepath.Join(names...))
}

func (m *member) connect(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	far := m
	for _, other := range m.cluster.members {
		if other.cfg.Members[other.cfg.Name] == address {
			far = other
		}
	}
	return cuttable{conn, m, far}, nil
}

type cuttable struct {
	net.Conn
	near, far *member
}

func (c cuttable) Write(p []byte) (int, error) {
	if c.near.cut.Load() || c.far.cut.Load() {
		return 0, errors.New("the network is cut")
	}
	return c.Conn.Write(p)
}

// propose commits an entry of 2 KB through whoever leads.
func (c *cluster) propose() error {
	term, word := c.term.Load(), fmt.Sprint("w", c.words.Add(1))
	if term == nil {
		return errNoLeader
	}
	if err := term.Propose([]byte(word + strings.Repeat(" ", 2000)))(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.acked = append(c.acked, word)
	return nil
}

func (c *cluster) write(entries int) {
	c.t.Helper()
	for range entries {
		testenv.Eventually(c.t, c.propose)
	}
}

// load writes until the function that it returns is called.
func (c *cluster) load() (stop func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for sleep(ctx, 5*time.Millisecond) {
			_ = c.propose() // awaitConverged checks the ones that succeed.
		}
	})
	return func() { cancel(); writer.Wait() }
}

// leader returns the member that leads, and the others that run.
func (c *cluster) leader() (leader *member, followers []*member) {
	c.t.Helper()
	testenv.Eventually(c.t, func() error {
		members := c.running()
		for i, m := range members {
			if m.Leader() == m.cfg.Name && m.Ready() {
				leader, followers = m, slices.Delete(members, i, i+1)
				return nil
			}
		}
		return errNoLeader
	})
	return leader, followers
}

// ask repeats a change that an election interrupted.
func (c *cluster) ask(change func(leader *member) error) error {
	for {
		leader, _ := c.leader()
		if err := change(leader); !errors.Is(err, model.ErrNotLeader) {
			return err
		}
	}
}

// awaitConverged waits until all members that run have a vote and the same entries,
// each once, with every acknowledged one among them.
func (c *cluster) awaitConverged() {
	c.t.Helper()
	testenv.Eventually(c.t, func() error {
		members := c.running()
		words := members[0].machine.read().Words
		for _, m := range members {
			if own := m.machine.read().Words; !m.Ready() || !slices.Equal(own, words) {
				return fmt.Errorf("%s has %d entries against %d, and the problems %v", m.cfg.Name, len(own), len(words), m.Problems(c.t.Context()))
			}
		}
		times := map[string]int{}
		for _, word := range words {
			times[word]++
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, word := range c.acked {
			if times[word] != 1 {
				return fmt.Errorf("the acknowledged entry %s was applied %d times", word, times[word])
			}
		}
		return nil
	})
}

// trimLog writes until no member that runs has the start of the log.
func (c *cluster) trimLog() {
	c.t.Helper()
	c.write(3 * testKeepBytes / 2000)
	testenv.Eventually(c.t, func() error {
		for _, m := range c.running() {
			if first, _ := m.bounds(); first < 50 {
				if first == 0 {
					_ = c.propose() // A checkpoint has emptied its log, which starts again with the next entry.
				}
				return fmt.Errorf("the log of %s starts at %d", m.cfg.Name, first)
			}
		}
		return nil
	})
}

func (m *member) bounds() (first, last uint64) {
	if r, _, _ := m.current(); r != nil {
		return r.log.files.bounds()
	}
	return 0, 0
}

// reports waits until the member has a problem with this code and these words.
func (m *member) reports(code, words string) {
	t := m.cluster.t
	t.Helper()
	testenv.Eventually(t, func() error {
		problems := m.Problems(t.Context())
		if !slices.ContainsFunc(problems, func(p Problem) bool { return p.Code == code && strings.Contains(p.Error(), words) }) {
			return fmt.Errorf("%s lacks %s with %q among %+v", m.cfg.Name, code, words, problems)
		}
		return nil
	})
}

func requireError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}
