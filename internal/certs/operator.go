package certs

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

const (
	// operatorUnit in a subject's organizational units makes the certificate an operator's.
	operatorUnit = "waldex-operator"
	// operatorFiles names an operator's pair, as in a Kubernetes Secret.
	operatorFiles = "tls"
	operatorYears = 1
)

// roleExtension is X.509's role attribute. Release 0.1.0 knows no operators and would
// take one for a member, but it refuses a critical extension that it does not know.
var roleExtension = asn1.ObjectIdentifier{2, 5, 4, 72}

var operatorName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,62}$`)

func isOperator(leaf *x509.Certificate) bool {
	return slices.Contains(leaf.Subject.OrganizationalUnit, operatorUnit)
}

// PeerIsOperator reports whether the other end of a finished handshake is no member.
func PeerIsOperator(conn *tls.Conn) bool {
	return isOperator(conn.ConnectionState().PeerCertificates[0])
}

// LoadOperator reads a folder as WriteOperator leaves it.
func LoadOperator(folder string) (*Credentials, error) {
	c := &Credentials{dir: folder, name: operatorFiles, operator: true}
	if _, err := c.refresh(); err != nil {
		return nil, fmt.Errorf("%w\n    The folder needs ca.crt, and a tls.crt and tls.key that are valid now. `waldex certs DIR --operator NAME` writes them to DIR/NAME", err)
	}
	return c, nil
}

// CheckOperatorName refuses a name that cannot be a folder's.
func CheckOperatorName(name string) error {
	if !operatorName.MatchString(name) {
		return fmt.Errorf("%q cannot name an operator: use up to 63 letters, digits, dots, _, @ and -, starting with a letter or a digit", name)
	}
	return nil
}

// HasAuthority reports whether dir holds a CA's certificate.
func HasAuthority(dir string) bool { return !missing(certPath(dir, authorityName)) }

// WriteOperator makes the files that the folder dir/name lacks, with the CA in dir.
// It returns their paths.
func WriteOperator(dir, name string) (written []string, err error) {
	if err := CheckOperatorName(name); err != nil {
		return nil, err
	}
	authority, err := loadAuthority(dir, name)
	if err != nil {
		return nil, err
	}
	folder := filepath.Join(dir, name)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	if path := certPath(folder, authorityName); missing(path) {
		if err := writePEM(path, "CERTIFICATE", authority.Certificate...); err != nil {
			return nil, err
		}
		written = append(written, path)
	}
	if !missing(certPath(folder, operatorFiles)) {
		return written, nil
	}
	pair, err := issue(folder, operatorFiles, operatorTemplate(name), &authority)
	return append(written, pair...), err
}

func operatorTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:         pkix.Name{CommonName: name, OrganizationalUnit: []string{operatorUnit}},
		NotBefore:       time.Now().Add(-clockSkew),
		NotAfter:        time.Now().AddDate(operatorYears, 0, 0),
		KeyUsage:        x509.KeyUsageDigitalSignature,
		ExtKeyUsage:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		ExtraExtensions: []pkix.Extension{{Id: roleExtension, Critical: true, Value: asn1.NullBytes}},
	}
}
