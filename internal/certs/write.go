package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	authorityName  = "ca"
	authorityYears = 20
	memberYears    = 5
	// clockSkew lets a machine whose clock is behind accept a new certificate.
	clockSkew = 24 * time.Hour
)

func certPath(dir, name string) string { return filepath.Join(dir, name+".crt") }
func keyPath(dir, name string) string  { return filepath.Join(dir, name+".key") }

func checkName(name string) error {
	if name == "" || name == authorityName || strings.ContainsAny(name, "/\x00") {
		return fmt.Errorf("member %q cannot have a certificate file: choose a name without a slash, other than %q", name, authorityName)
	}
	return nil
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// Write makes a CA in dir unless there is one, and a certificate for each
// member (a name and its host:port) that lacks one. It returns the paths of the
// files that it wrote.
func Write(dir string, members map[string]string) (written []string, err error) {
	var lacking []string
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if err := checkName(name); err != nil {
			return nil, err
		}
		if missing(certPath(dir, name)) {
			lacking = append(lacking, name)
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if missing(certPath(dir, authorityName)) {
		if len(lacking) < len(members) {
			return nil, fmt.Errorf("%s holds members' certificates but no ca.crt, and a new CA would not match them: put ca.crt back, or use an empty directory", dir)
		}
		written, err = issue(dir, authorityName, authorityTemplate(), nil)
		if err != nil {
			return nil, err
		}
	}
	if len(lacking) == 0 {
		return written, nil
	}
	authority, err := loadAuthority(dir, strings.Join(lacking, ", "))
	if err != nil {
		return written, err
	}
	for _, name := range lacking {
		paths, err := issue(dir, name, memberTemplate(name, members[name]), &authority)
		if err != nil {
			return written, err
		}
		written = append(written, paths...)
	}
	return written, nil
}

func loadAuthority(dir, forWhom string) (tls.Certificate, error) {
	authority, err := tls.LoadX509KeyPair(certPath(dir, authorityName), keyPath(dir, authorityName))
	if err != nil {
		err = fmt.Errorf("cannot sign a certificate for %s: %w; run `waldex certs` on the directory that holds both ca.crt and ca.key", forWhom, err)
	}
	return authority, err
}

func authorityTemplate() *x509.Certificate {
	return &x509.Certificate{
		// The suffix tells two clusters' authorities apart in error messages.
		Subject:               pkix.Name{CommonName: "waldex CA " + rand.Text()[:8]},
		NotBefore:             time.Now().Add(-clockSkew),
		NotAfter:              time.Now().AddDate(authorityYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
}

func memberTemplate(name, address string) *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		NotBefore:   time.Now().Add(-clockSkew),
		NotAfter:    time.Now().AddDate(memberYears, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	// Members ignore the host. It is there for monitoring tools that check it.
	if host, _, err := net.SplitHostPort(address); err == nil {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = []net.IP{ip}
		} else {
			template.DNSNames = []string{host}
		}
	}
	return template
}

// issue writes a certificate, signed by authority or else by itself. It keeps a
// key that is there, so that renewing a certificate changes a single file.
func issue(dir, name string, template *x509.Certificate, authority *tls.Certificate) (written []string, err error) {
	if missing(keyPath(dir, name)) {
		if err := writeKey(keyPath(dir, name)); err != nil {
			return nil, err
		}
		written = append(written, keyPath(dir, name))
	}
	key, err := readKey(keyPath(dir, name))
	if err != nil {
		return nil, err
	}
	parent, signer := template, any(key)
	if authority != nil {
		parent, signer = authority.Leaf, authority.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, fmt.Errorf("sign %s: %w", certPath(dir, name), err)
	}
	return append(written, certPath(dir, name)), writePEM(certPath(dir, name), "CERTIFICATE", der)
}

func writeKey(path string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return writePEM(path, "PRIVATE KEY", der)
}

func readKey(path string) (*ecdsa.PrivateKey, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(*ecdsa.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s is not a key that waldex wrote: move it away to get a new one", path)
}

// writePEM makes a file with mode 0600 that appears whole or not at all, since
// a running node may read it at any moment.
func writePEM(path, kind string, blocks ...[]byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	for _, der := range blocks {
		err = errors.Join(err, pem.Encode(file, &pem.Block{Type: kind, Bytes: der}))
	}
	err = errors.Join(err, file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}
