package search

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/opensearch-project/opensearch-go/v4/opensearchtransport"
	"github.com/opensearch-project/opensearch-go/v4/signer"
	"github.com/opensearch-project/opensearch-go/v4/signer/awsv2"

	"waldex/internal/model"
	"waldex/sink"
)

// Config says how to reach a cluster.
type Config struct {
	// Engine is OpenSearch unless it is set.
	Engine model.Engine
	// URLs are nodes of one cluster. Each may have a path prefix, and credentials
	// that serve where Username is empty.
	URLs               []string
	Username, Password string
	// APIKey is Elasticsearch's, in its encoded form.
	APIKey string
	// AWSRegion turns on SigV4, with the AWS SDK's default credentials.
	AWSRegion string
	// CA, Cert and Key are PEM files.
	CA, Cert, Key string
	// Transport, if it is set, takes the place of the network.
	Transport http.RoundTripper
}

// Cluster is an OpenSearch or Elasticsearch cluster. It is safe for concurrent use.
type Cluster struct {
	*sink.Writer
	engine    *engine
	endpoints endpoints
	timeout   time.Duration
	// oneIndexPerRequest is set once the cluster has refused an item that names its index.
	oneIndexPerRequest atomic.Bool
	// The last tests of the server's version, of the URLs and of the role's privileges.
	supported, oneCluster, readsTemplates memo
	// exactNames is fresh once a question about more than the named indexes has failed.
	exactNames memo
	// evictions has, by write alias, an *atomic.Int32 that counts those that have gc_deletes lowered.
	evictions sync.Map
}

// New reads the files that the config names, and opens no connection.
func New(config Config) (*Cluster, error) {
	if len(config.URLs) == 0 {
		return nil, config.invalid("no URL is given", "Set {engine}.url.")
	}
	transport, err := config.transport()
	if err != nil {
		return nil, err
	}
	sign, err := config.signer()
	if err != nil {
		return nil, err
	}
	c := &Cluster{engine: engineOf(config.Engine), timeout: sink.RequestTimeout}
	c.Writer = sink.NewWriter(c, largestRequest, codeOverloaded, c.engine.Words(overloadedFix))
	for i := range config.URLs {
		e, err := config.endpoint(i, transport, sign)
		if err != nil {
			c.Close()
			return nil, err
		}
		c.endpoints.all = append(c.endpoints.all, e)
	}
	return c, nil
}

// Close frees idle connections.
func (c *Cluster) Close() {
	for _, e := range c.endpoints.all {
		_ = e.client.Close() // always nil
	}
}

func (c Config) invalid(what, fix string) error {
	return &model.Problem{Code: "opensearch_config", Message: "the connection to " + c.Engine.Title() + " cannot be set up: " + what, Fix: c.Engine.Words(fix)}
}

// endpoint makes a client for one URL. A client of several would probe them in
// the background, and would keep sending to a proxy that answers 502.
func (c Config) endpoint(i int, transport http.RoundTripper, sign signer.Signer) (*endpoint, error) {
	// The URL is never quoted: a password with a bare / or # ends up in any part of it.
	u, err := url.Parse(c.URLs[i])
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" ||
		strings.Contains(u.Path, "@") || u.RawQuery != "" || u.Fragment != "" {
		return nil, c.invalid(fmt.Sprintf("URL number %d is not of the form https://host:9200/prefix", i+1),
			"Correct {engine}.url. A password in it must be percent-encoded; or give it as {engine}.password.")
	}
	switch {
	case c.Username != "":
		u.User = url.UserPassword(c.Username, c.Password)
	case c.Password != "" && u.User == nil:
		return nil, c.invalid("there is a password but no user name", "Set {engine}.username.")
	case c.Password != "":
		u.User = url.UserPassword(u.User.Username(), c.Password)
	}
	if sign != nil && u.User != nil {
		return nil, c.invalid("both a user name and SigV4 are given", "Remove opensearch.aws, or the user name.")
	}
	if u.Scheme == "http" && c.CA+c.Cert != "" {
		return nil, c.invalid(fmt.Sprintf("tls is set, but URL number %d starts with http://", i+1),
			"Write https://, or remove {engine}.tls.")
	}
	header := http.Header{}
	if c.APIKey != "" {
		header.Set("Authorization", "ApiKey "+c.APIKey)
	}
	client, err := opensearchtransport.New(opensearchtransport.Config{
		URLs: []*url.URL{u}, Transport: transport, Signer: sign, Header: header,
		DisableRetry: true, NodeStatsInterval: -1, HealthCheck: opensearchtransport.NoOpHealthCheck,
	})
	return &endpoint{name: u.Scheme + "://" + u.Host + u.EscapedPath(), client: client}, err
}

func (c Config) transport() (http.RoundTripper, error) {
	if c.Transport != nil {
		return c.Transport, nil
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CA != "" {
		pem, err := os.ReadFile(c.CA)
		if err != nil {
			return nil, c.invalid(err.Error(), "Point {engine}.tls.ca at a PEM file that waldex may read.")
		}
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(pem) {
			return nil, c.invalid(c.CA+" holds no certificate", "Point {engine}.tls.ca at a PEM file.")
		}
	}
	if c.Cert != "" || c.Key != "" {
		// Read for each connection, so that a renewed certificate needs no restart.
		secure.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
			if err != nil {
				return nil, c.invalid("client certificate: "+err.Error(),
					"Point {engine}.tls.cert and {engine}.tls.key at a matching pair of PEM files.")
			}
			return &pair, nil
		}
		if _, err := secure.GetClientCertificate(nil); err != nil {
			return nil, err
		}
	}
	return sink.NewTransport(secure), nil
}

func (c Config) signer() (signer.Signer, error) {
	if c.AWSRegion == "" {
		return nil, nil
	}
	aws, err := awsconfig.LoadDefaultConfig(context.Background(), awsconfig.WithRegion(c.AWSRegion))
	if err != nil {
		return nil, c.invalid("AWS: "+err.Error(), "Correct the AWS_ variables or the AWS config file.")
	}
	sign, err := awsv2.NewSignerWithService(aws, "es")
	return awsSigner{sign}, err
}

// awsSigner tells missing credentials from a cluster that cannot be reached.
type awsSigner struct{ signer.Signer }

func (s awsSigner) SignRequest(request *http.Request) error {
	if err := s.Signer.SignRequest(request); err != nil {
		return &model.Problem{
			Code:    codeCredentials,
			Message: "there are no AWS credentials to sign requests to OpenSearch with: " + err.Error(),
			Fix:     "Give waldex a role, a profile, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
		}
	}
	return nil
}
