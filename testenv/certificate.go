package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"path/filepath"
	"time"
)

// issueCertificate puts a certificate where Postgres looks for one.
func (pg *Postgres) issueCertificate() error {
	pg.CAFile = filepath.Join(pg.home.dir, "ca.pem")
	return pg.home.writeCertificate(pg.CAFile, filepath.Join(pg.DataDir, "server.crt"), filepath.Join(pg.DataDir, "server.key"))
}

// writeCertificate makes a private authority, and from it a certificate for loopback with its key.
func (h serverHome) writeCertificate(caFile, certFile, keyFile string) error {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caErr, err); err != nil {
		return err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "waldex test authority"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	server := &x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, NotBefore: from, NotAfter: until,
		// Before version 15, libpq looks for an address among the DNS names only.
		DNSNames: []string{"localhost", "127.0.0.1"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	caDER, caErr := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	serverDER, serverErr := x509.CreateCertificate(rand.Reader, server, ca, key.Public(), caKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(caErr, serverErr, keyErr); err != nil {
		return err
	}

	write := func(path, kind string, der []byte) error {
		return h.writeFile(path, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return errors.Join(write(caFile, "CERTIFICATE", caDER), write(certFile, "CERTIFICATE", serverDER), write(keyFile, "PRIVATE KEY", keyDER))
}
