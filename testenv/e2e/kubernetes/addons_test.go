//go:build soak

package kubernetes

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// defineKinds lets the API server store an add-on's kinds, with any fields.
func defineKinds(t *testing.T, api *controlPlane, group string, kinds ...string) {
	anything := object{"openAPIV3Schema": object{"type": "object", "x-kubernetes-preserve-unknown-fields": true}}
	for _, kind := range kinds {
		plural := strings.ToLower(kind) + "s"
		api.create(t, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", object{
			"metadata": object{"name": plural + "." + group},
			"spec": object{
				"group": group, "scope": "Namespaced", "names": object{"kind": kind, "plural": plural},
				"versions": []object{{"name": "v1", "served": true, "storage": true, "schema": anything}},
			},
		})
	}
}

// certManager issues each Certificate once, with what its spec asks for.
type certManager struct {
	api *controlPlane
	// issued is by the name of the Secret.
	issued map[string]*tls.Certificate
}

const certManagerKinds = "/apis/cert-manager.io/v1/namespaces/" + namespaceName

func startCertManager(t *testing.T, api *controlPlane) {
	m := certManager{api, map[string]*tls.Certificate{}}
	every(t, time.Second, func() {
		for _, wanted := range api.list(certManagerKinds + "/certificates") {
			spec := wanted.Get("spec")
			issuer, _ := api.call(http.MethodGet, certManagerKinds+"/issuers/"+spec.Get("issuerRef.name").Str, nil)
			authority := m.issued[issuer.Get("spec.ca.secretName").Str]
			if m.issued[spec.Get("secretName").Str] == nil && (authority != nil || issuer.Get("spec.selfSigned").Exists()) {
				if err := m.issue(spec, authority); err != nil {
					t.Error(err)
				}
			}
		}
	})
}

func (m certManager) issue(spec gjson.Result, authority *tls.Certificate) error {
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	duration, err := time.ParseDuration(spec.Get("duration").Str)
	if err = errors.Join(keyErr, err); err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: spec.Get("commonName").Str, OrganizationalUnit: texts(spec.Get("subject.organizationalUnits"))},
		NotBefore: time.Now(), NotAfter: time.Now().Add(duration), IsCA: spec.Get("isCA").Bool(), BasicConstraintsValid: true,
	}
	extended := map[string]x509.ExtKeyUsage{"client auth": x509.ExtKeyUsageClientAuth, "server auth": x509.ExtKeyUsageServerAuth}
	for _, name := range texts(spec.Get("usages")) {
		if usage, is := extended[name]; is {
			template.ExtKeyUsage = append(template.ExtKeyUsage, usage)
		}
	}
	made := &tls.Certificate{Leaf: template, PrivateKey: key}
	if authority == nil {
		authority = made
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err = errors.Join(keyErr, err); err != nil {
		return err
	}
	name := spec.Get("secretName").Str
	made.Certificate, m.issued[name] = [][]byte{signed}, made
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	_, err = m.api.call(http.MethodPost, inNamespace+"/secrets", object{"metadata": object{"name": name}, "data": object{
		"ca.crt": encode("CERTIFICATE", authority.Certificate[0]), "tls.crt": encode("CERTIFICATE", signed), "tls.key": encode("PRIVATE KEY", private),
	}})
	return err
}
