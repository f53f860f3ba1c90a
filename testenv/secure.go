package testenv

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"

	"waldex/internal/model"
)

const (
	// securedOpenSearch is the newest version whose security plugin Maven has.
	securedOpenSearch = "2.19.1"
	// adminHash is the bcrypt of adminPassword, at the least cost.
	adminPassword = "Adm1n-of-the-tests"
	adminHash     = "$2a$04$Zk3nQ1x8Vb7LwR5tYp2mHeIOfTZhBgO.S2CIxopOmX4Tblqyyg3hG"
)

// SecureSearch is a server that speaks only TLS and has its engine's security on. The
// requests of the embedded OpenSearch are those of its one user, who may do anything.
type SecureSearch struct {
	*OpenSearch
	// Endpoint is the URL without credentials.
	Endpoint string
	CAFile   string
	LogFile  string
}

// NewSecureSearch starts a server of [Engine] for this test alone.
func NewSecureSearch(t T) *SecureSearch {
	t.Helper()
	options, secure := secureOpenSearch()
	if Engine() == model.Elasticsearch {
		options, secure = secureElasticsearch()
	}
	options.HeapMB = 512
	s, err := prepareOpenSearch(options)
	Must(t, err)
	search := &SecureSearch{OpenSearch: s.OpenSearch, Endpoint: "https://" + s.Address, CAFile: s.configFile("ca.pem"), LogFile: s.LogFile}
	s.URL = (&url.URL{Scheme: "https", Host: s.Address, User: url.UserPassword("admin", adminPassword)}).String()
	Must(t, s.home.writeCertificate(search.CAFile, s.configFile("server.crt"), s.configFile("server.key")))
	Must(t, secure(s))
	Must(t, s.Start())
	closeAfter(t, Engine().Title(), s.LogFile, s.Close)
	if Engine() == model.Elasticsearch {
		// The build lacks a token filter that its own index of users and keys asks for, but takes any index under that alias.
		s.Do(t, "PUT", "/accounts", `{"aliases": {".security": {}},
			"settings": {"index.format": 6, "number_of_replicas": 0, "analysis": {"analyzer": {"email": {"type": "standard"}}}}}`)
	}
	return search
}

func (s *OpenSearchServer) configFile(name string) string {
	return filepath.Join(s.home.dir, "config", name)
}

var denial = regexp.MustCompile(`.*(No (index|cluster)-level perm match|is unauthorized for).*`)

// Denials gives a line of the server's log for each action that a user's role did not allow.
func (s *SecureSearch) Denials(t T) []string {
	t.Helper()
	log, err := os.ReadFile(s.LogFile)
	Must(t, err)
	return denial.FindAllString(string(log), -1)
}

func secureElasticsearch() (OpenSearchOptions, func(*OpenSearchServer) error) {
	options := OpenSearchOptions{Settings: map[string]any{
		"xpack.security.enabled": true, "xpack.security.http.ssl.enabled": true,
		"xpack.security.http.ssl.certificate": "server.crt", "xpack.security.http.ssl.key": "server.key",
		"xpack.security.authc.password_hashing.algorithm":                    "bcrypt4",
		"logger.org.elasticsearch.xpack.security.authz.AuthorizationService": "debug",
	}}
	return options, func(s *OpenSearchServer) error {
		pair, err := tls.LoadX509KeyPair(s.configFile("server.crt"), s.configFile("server.key"))
		s.frontTLS = &tls.Config{Certificates: []tls.Certificate{pair}}
		return errors.Join(err, s.home.writeFile(s.configFile("users"), "admin:"+adminHash+"\n"),
			s.home.writeFile(s.configFile("users_roles"), "admin:admin\n"),
			s.home.writeFile(s.configFile("roles.yml"), `admin: {cluster: [all], indices: [{names: ["*"], privileges: [all], allow_restricted_indices: true}]}`))
	}
}

func secureOpenSearch() (OpenSearchOptions, func(*OpenSearchServer) error) {
	settings := map[string]any{
		"plugins.security.ssl.http.enabled": true, "plugins.security.ssl.http.clientauth_mode": "NONE",
		"plugins.security.nodes_dn": []string{"CN=localhost"}, "plugins.security.allow_default_init_securityindex": true,
		"plugins.security.restapi.roles_enabled": []string{"all_access"}, "plugins.security.password.hashing.bcrypt.rounds": 4,
	}
	for _, layer := range []string{"http", "transport"} {
		for kind, file := range map[string]string{"cert": "server.crt", "key": "server.key", "trustedcas": "ca.pem"} {
			settings["plugins.security.ssl."+layer+".pem"+kind+"_filepath"] = file
		}
	}
	return OpenSearchOptions{Version: securedOpenSearch, Settings: settings}, func(s *OpenSearchServer) (err error) {
		if s.installed.home, err = withPlugin(s.installed.home, "security", securedOpenSearch); err != nil {
			return err
		}
		err = runToEnd(s.home.command("mkdir", s.configFile("opensearch-security")))
		// Unlike the files that the plugin ships, these give other users nothing.
		for file, content := range map[string]struct{ kind, text string }{
			"config": {"config", "config: {dynamic: {authc: {basic: {http_enabled: true, order: 0, " +
				"http_authenticator: {type: basic, challenge: true}, authentication_backend: {type: intern}}}}}"},
			"internal_users": {"internalusers", fmt.Sprintf("admin: {hash: %q}", adminHash)},
			"roles_mapping":  {"rolesmapping", "all_access: {users: [admin]}"},
			"roles":          {kind: "roles"}, "action_groups": {kind: "actiongroups"}, "tenants": {kind: "tenants"},
		} {
			text := fmt.Sprintf("_meta: {type: %s, config_version: 2}\n%s\n", content.kind, content.text)
			err = errors.Join(err, s.home.writeFile(s.configFile("opensearch-security/"+file+".yml"), text))
		}
		return err
	}
}
