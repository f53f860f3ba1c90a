package config

import (
	"cmp"
	"net/url"
	"os"
	"strings"

	"waldex/internal/model"
)

// openSearch reads what is under the key opensearch or elasticsearch.
func (f field) openSearch() OpenSearch {
	if !f.given() {
		f.failf("opensearch is required, or elasticsearch, with the url of the cluster")
	}
	search := OpenSearch{Engine: model.Engine(f.name), Username: f.get("username").text(), Password: f.secret("password"), APIKey: f.apiKey()}
	addresses := f.get("url")
	for _, item := range addresses.items() {
		search.addURL(item)
	}
	if cloud := f.get("cloud_id"); cloud.given() && addresses.given() {
		cloud.failf("give url or cloud_id, not both")
	} else if cloud.given() {
		search.URLs = []string{cloud.cloudURL()}
	}
	if search.APIKey != "" && search.Username != "" {
		f.get("api_key").failf("give an API key or a username, not both")
	}
	if len(search.URLs) == 0 {
		addresses.failf("url is required")
	}
	// A url that cannot be seen may have the other half.
	if search.Username == "" && search.Password != "" && !addresses.unknowable() {
		f.get("password").failf("a password needs a username")
	}
	if search.Username != "" && search.Password == "" && !addresses.unknowable() {
		f.get("username").failf("username needs password or password_file, and that may not be empty")
	}
	if aws := f.get("aws"); aws.given() {
		search.AWS = &AWS{Region: aws.get("region").required()}
		if search.Username != "" {
			aws.failf("give aws or a username, not both")
		}
	}
	tls := f.get("tls")
	search.TLS = TLS{CA: tls.get("ca").file(), Cert: tls.get("cert").file(), Key: tls.get("key").file()}
	if (search.TLS.Cert == "") != (search.TLS.Key == "") {
		tls.failf("tls needs cert and key together")
	}
	return search
}

// secret reads a key, or the file that KEY_file names.
func (f field) secret(key string) string {
	written, file := f.get(key).text(), f.get(key+"_file")
	path := file.file()
	if path == "" {
		return written
	}
	if written != "" {
		file.failf("give %s or %[1]s_file, not both", key)
	}
	if f.offline() {
		return standIn(key)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		file.failf("cannot read %s_file: %v", key, err)
	}
	return strings.TrimRight(string(content), "\r\n")
}

func (o *OpenSearch) addURL(f field) {
	// An unescaped / in a password ends the host, and leaves the @ in the path.
	address, err := url.Parse(f.required())
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" ||
		address.RawQuery != "" || address.Fragment != "" || strings.ContainsAny(address.Path, "@,") {
		f.failf("url must look like https://host:9200, with punctuation in a password percent-encoded; write several as a list")
		return
	}
	if user := address.User; user != nil {
		password, _ := user.Password()
		o.Username, o.Password = cmp.Or(o.Username, user.Username()), cmp.Or(o.Password, password)
		if o.Username != user.Username() || password != "" && o.Password != password {
			f.failf("the credentials in this url differ from those given elsewhere under %s; give them once", o.Engine)
		}
		address.User = nil
	}
	o.URLs = append(o.URLs, strings.TrimRight(address.String(), "/"))
}
