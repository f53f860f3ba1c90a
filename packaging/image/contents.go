package main

import (
	"encoding/pem"
	"fmt"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	// user is the uid and the gid. It is given as a number, or Kubernetes could not tell that it is not root.
	user = 65532
	home = "/var/lib/waldex"
)

func (r release) settings() oci.ImageConfig {
	return oci.ImageConfig{
		User:       fmt.Sprintf("%d:%[1]d", user),
		Entrypoint: []string{"/usr/bin/waldex"},
		Cmd:        []string{"run"},
		WorkingDir: "/",
		// A node must own its data directory, and the top of a volume is often root's.
		Env:          []string{"PATH=/usr/bin", "HOME=" + home, "WALDEX_DATA_DIR=" + home + "/data", "WALDEX_HTTP=:7301"},
		Volumes:      map[string]struct{}{home: {}},
		ExposedPorts: map[string]struct{}{"7300/tcp": {}, "7301/tcp": {}},
		Labels:       map[string]string{oci.AnnotationTitle: "waldex", oci.AnnotationVersion: r.version, oci.AnnotationRevision: r.commit},
	}
}

func rootFiles(program []byte) []file {
	return []file{
		{name: "etc/", mode: 0o755},
		{name: "etc/group", mode: 0o644, content: fmt.Appendf(nil, "root:x:0:\nwaldex:x:%d:\n", user)},
		{name: "etc/passwd", mode: 0o644, content: fmt.Appendf(nil, "root:x:0:0::/:/sbin/nologin\nwaldex:x:%d:%[1]d::%s:/sbin/nologin\n", user, home)},
		{name: "etc/ssl/", mode: 0o755},
		{name: "etc/ssl/certs/", mode: 0o755},
		{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: authorities()},
		{name: "etc/waldex/", mode: 0o755},
		{name: "usr/", mode: 0o755},
		{name: "usr/bin/", mode: 0o755},
		{name: "usr/bin/waldex", mode: 0o755, content: program},
		{name: "var/", mode: 0o755},
		{name: "var/lib/", mode: 0o755},
		{name: "var/lib/waldex/", mode: 0o700, owner: user},
	}
}

// authorities are Mozilla's, as of the module's version in go.mod. The building machine's own
// may include a private one.
func authorities() (text []byte) {
	for root := range bundle.Roots() {
		// A PEM file cannot say that a CA is trusted only up to a date.
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}
