package search

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"waldex/internal/certs"
	"waldex/testenv"
)

const (
	password  = `p@ss:w/rd #%"é`
	awsSecret = "the+secret/of+the+test"
)

// awsEnvironment keeps the SDK from looking anywhere but here.
var awsEnvironment = []string{
	"AWS_ACCESS_KEY_ID=AKIDTEST", "AWS_SECRET_ACCESS_KEY=" + awsSecret, "AWS_SESSION_TOKEN=session", "AWS_EC2_METADATA_DISABLED=true",
	"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_PROFILE=",
}

// privateTLS writes an authority, a server's and a client's certificate into dir, and wants the last of every client.
func privateTLS(t *testing.T, dir string) *tls.Config {
	_, err := certs.Write(dir, map[string]string{"server": "127.0.0.1:1", "client": "client:1"})
	testenv.Must(t, err)
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "server.crt"), filepath.Join(dir, "server.key"))
	testenv.Must(t, err)
	authority, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	testenv.Must(t, err)
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(authority)
	return &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}
}

// guard serves what accept likes under /search/eu, and counts that.
func guard(accept func(*http.Request) bool, refusal int, served *atomic.Int32) testenv.Rule {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !accept(r) {
			w.WriteHeader(refusal)
			return
		}
		served.Add(1)
		http.StripPrefix("/search/eu", server).ServeHTTP(w, r)
	}
}

func hasPassword(r *http.Request) bool {
	user, given, _ := r.BasicAuth()
	return user == "waldex" && given == password
}

var sigV4 = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=AKIDTEST/(\d{8}/eu-west-1/es/aws4_request), SignedHeaders=(\S*\bhost;\S*), Signature=(\w+)$`)

// hasSigV4 works the signature out from the request as it arrived, without the SDK.
func hasSigV4(r *http.Request) bool {
	parts := sigV4.FindStringSubmatch(r.Header.Get("Authorization"))
	body, err := io.ReadAll(r.Body)
	if r.Body = io.NopCloser(bytes.NewReader(body)); parts == nil || err != nil || r.Header.Get("X-Amz-Security-Token") != "session" {
		return false
	}
	scope, names := parts[1], parts[2]
	headers, values := "", r.Header.Clone()
	values.Set("Host", r.Host)
	for name := range strings.SplitSeq(names, ";") {
		headers += name + ":" + values.Get(name) + "\n"
	}
	path, _, _ := strings.Cut(r.RequestURI, "?")
	canonical := fmt.Sprintf("%s\n%s\n%s\n%s\n%s\n%x", r.Method, strings.ReplaceAll(url.QueryEscape(path), "%2F", "/"),
		r.URL.Query().Encode(), headers, names, sha256.Sum256(body))
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4" + awsSecret)
	for _, step := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	return fmt.Sprintf("%x", key) == parts[3]
}

func TestConnections(t *testing.T) {
	testenv.OnFullEngine(t) // only OpenSearch has SigV4
	f := newFixture(t)
	dir := t.TempDir()
	secure := privateTLS(t, dir)
	privateTLS(t, filepath.Join(dir, "other"))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "password"), []byte(password+"\r\n"), 0o600))

	var served [3]atomic.Int32
	first, second, signed := testenv.NewGateway(t, f.search.URL, secure), testenv.NewGateway(t, f.search.URL, secure), testenv.NewGateway(t, f.search.URL, nil)
	first.Follow(guard(hasPassword, http.StatusUnauthorized, &served[0]))
	second.Follow(guard(hasPassword, http.StatusUnauthorized, &served[1]))
	signed.Follow(guard(hasSigV4, http.StatusForbidden, &served[2]))
	old := testenv.NewGateway(t, f.search.URL, nil)

	down := testenv.FreeAddress(t)
	template := `opensearch:
  url: [https://` + down + `/search/eu, ` + first.URL + `/search/eu/, ` + second.URL + `/search/eu]
  username: waldex
  password_file: DIR/password
  tls: {ca: DIR/ca.crt, cert: DIR/client.crt, key: DIR/client.key}
targets:
  aws: {opensearch: {url: ` + signed.URL + `/search/eu, aws: {region: eu-west-1}}}
indexes:
  NAME: ` + itemsIndex + `}
  NAME-é: ` + itemsIndex + `, to: aws, purge_after: 4s}
`
	config := func(changes ...string) string {
		return strings.ReplaceAll(strings.NewReplacer(changes...).Replace(template), "DIR", dir)
	}
	f.prepare(t, config(), awsEnvironment...)

	for _, c := range []struct {
		mistake, said string
		changes       []string
	}{
		{"no authority", "opensearch.tls.ca", []string{"ca: DIR/ca.crt,", ""}},
		{"another authority", "opensearch.tls.ca", []string{"DIR/ca.crt", "DIR/other/ca.crt"}},
		{"no client certificate", "opensearch.tls.cert", []string{", cert: DIR/client.crt, key: DIR/client.key", ""}},
		{"a stranger's certificate", "opensearch.tls.cert", []string{"DIR/client.", "DIR/other/client."}},
		{"a key of another certificate", "matching pair", []string{"DIR/client.key", "DIR/server.key"}},
		{"a wrong password", "does not accept the credentials", []string{"password_file: DIR/password", "password: wrong-password"}},
		{"no prefix", "path of opensearch.url", []string{"/search/eu", ""}},
		{"another region", "the region", []string{"eu-west-1", "eu-west-2"}},
		{"TLS to a plain port", "does not speak TLS", []string{signed.URL, strings.Replace(signed.URL, "http", "https", 1)}},
	} {
		t.Run(c.mistake, func(t *testing.T) {
			testenv.Must(t, f.node.WriteConfig(f.config(config(c.changes...))))
			result := f.node.CLI("check")
			if result.ExitCode == 0 || !strings.Contains(result.Stdout+result.Stderr, c.said) {
				t.Errorf("want a failure that says %q, got %d:\n%s%s", c.said, result.ExitCode, result.Stdout, result.Stderr)
			}
			wantSilence(t, "check", result.Stdout+result.Stderr, password, "wrong-password", awsSecret)
		})
	}

	for said, reply := range map[string]string{
		"OpenSearch 2.11.1 is too old": `{"version":{"distribution":"opensearch","number":"2.11.1"}}`,
		"is Elasticsearch 8.15.0":      `{"version":{"number":"8.15.0"},"tagline":"You Know, for Search"}`,
	} {
		t.Run(said, func(t *testing.T) {
			old.Follow(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = io.WriteString(w, reply) })
			testenv.Must(t, f.node.WriteConfig(f.config(config(signed.URL, old.URL))))
			for _, args := range [][]string{{"check"}, {"run", "--node", f.node.Name, "--http", f.node.HTTP}} {
				if result := f.node.CLI(args...); result.ExitCode < 1 || !strings.Contains(result.Stdout+result.Stderr, said) {
					t.Errorf("%s: %+v", args[0], result)
				}
			}
			if slots := testenv.Value[int64](t, f.db, "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"); slots > 0 {
				t.Error("a slot was made before the refusal")
			}
		})
	}

	testenv.Must(t, f.node.WriteConfig(f.config(config())))
	if report := f.run(t, "check"); !strings.Contains(report, "warning: one of the URLs, https://"+down) {
		t.Errorf("check does not name the URL that is down:\n%s", report)
	}
	testenv.Must(t, f.node.Start())
	f.wantEqual(t, f.name)
	f.search.RequireEqual(t, f.name+"-é", f.db, itemsQuery)
	if counts := []int32{served[0].Load(), served[1].Load(), served[2].Load()}; slices.Contains(counts, 0) {
		t.Errorf("the gateways served %v requests", counts)
	}

	// One more URL fails, as a load balancer with nothing behind it does.
	first.Follow(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
	f.db.Exec(t, "UPDATE items SET name = 'changed'; DELETE FROM items WHERE id < 5")
	f.wantEqual(t, f.name)
	f.search.AwaitEqual(t, f.name+"-é_v1", f.db, itemsQuery) // the purge's requests are signed too
	f.run(t, "reindex", f.name+"-é")
	wantSilence(t, "status and the log", fmt.Sprint(f.awaitHealthy(t))+f.node.Log(t), password, awsSecret)
}
