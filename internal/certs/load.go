package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

// ErrUntrusted is wrapped by a handshake's error when the other side's
// certificate is not acceptable.
var ErrUntrusted = errors.New("untrusted certificate")

// Credentials are a member's or an operator's certificate and the CAs that it trusts. They
// follow the files: each handshake uses the last set that was whole and valid.
type Credentials struct {
	dir, name string
	operator  bool

	mu      sync.Mutex
	current *material
}

type material struct {
	files   [][]byte
	pair    tls.Certificate
	roots   *x509.CertPool
	expires time.Time
}

// Load reads the files of the named member from dir.
func Load(dir, name string) (*Credentials, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	c := &Credentials{dir: dir, name: name}
	if _, err := c.refresh(); err != nil {
		return nil, fmt.Errorf("%w; `waldex certs DIR` makes the files, and this node needs ca.crt, %s.crt and %[2]s.key in %s, readable by its user", err, name, dir)
	}
	return c, nil
}

// refresh returns the material to use, and why the files were passed over, if
// they were. Members connect rarely enough to read three small files each time.
func (c *Credentials) refresh() (*material, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var files [][]byte
	for _, path := range []string{certPath(c.dir, authorityName), certPath(c.dir, c.name), keyPath(c.dir, c.name)} {
		text, err := os.ReadFile(path)
		if err != nil {
			return c.current, err
		}
		files = append(files, bytes.TrimPrefix(text, []byte("\ufeff")))
	}
	if c.current != nil && slices.EqualFunc(files, c.current.files, bytes.Equal) {
		return c.current, nil
	}
	next, err := c.parse(files)
	if err == nil {
		c.current = next
	}
	return c.current, err
}

func (c *Credentials) parse(files [][]byte) (*material, error) {
	m := &material{files: files, roots: x509.NewCertPool()}
	if !m.roots.AppendCertsFromPEM(files[0]) {
		return nil, fmt.Errorf("%s holds no certificate", certPath(c.dir, authorityName))
	}
	path := certPath(c.dir, c.name)
	var err error
	m.pair, err = tls.X509KeyPair(files[1], files[2])
	if err != nil {
		return nil, fmt.Errorf("%s and its key: %w", path, err)
	}
	if owner := m.pair.Leaf.Subject.CommonName; !c.operator && owner != c.name {
		return nil, fmt.Errorf("%s is the certificate of member %q, not of %q", path, owner, c.name)
	}
	if !c.operator && isOperator(m.pair.Leaf) {
		return nil, fmt.Errorf("%s is an operator's certificate, which no member may use", path)
	}
	chain, err := m.verify(m.pair.Leaf)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	m.expires = slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
	return m, nil
}

func (m *material) verify(leaf *x509.Certificate) ([]*x509.Certificate, error) {
	if isOperator(leaf) {
		// The leaf may be shared with other handshakes.
		leaf = new(*leaf)
		leaf.UnhandledCriticalExtensions = slices.DeleteFunc(slices.Clone(leaf.UnhandledCriticalExtensions), roleExtension.Equal)
	}
	chains, err := leaf.Verify(x509.VerifyOptions{Roots: m.roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUntrusted, err)
	}
	return chains[0], nil
}

// Check returns when the certificate in use, or its CA, expires. The error says
// why the files now on disk are not the ones in use.
func (c *Credentials) Check() (expires time.Time, err error) {
	m, err := c.refresh()
	return m.expires, err
}

// Config returns the settings for one handshake, on either side. It admits any
// member's certificate; PeerName tells whose it was.
func (c *Credentials) Config() *tls.Config { return c.config(false) }

// PortConfig is Config for a member's port, which admits operators too. The
// caller must ask PeerIsOperator.
func (c *Credentials) PortConfig() *tls.Config { return c.config(true) }

func (c *Credentials) config(operators bool) *tls.Config {
	m, _ := c.refresh() // Check reports the error.
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{m.pair},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, //nolint:gosec // VerifyConnection checks the chain; only the host name is skipped.
		VerifyConnection: func(state tls.ConnectionState) error {
			peer := state.PeerCertificates[0]
			if !operators && isOperator(peer) {
				return fmt.Errorf("%w: %q is an operator, not a member", ErrUntrusted, peer.Subject.CommonName)
			}
			_, err := m.verify(peer)
			return err
		},
	}
}

// PeerName returns who is at the other end of a finished handshake.
func PeerName(conn *tls.Conn) string {
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
}
