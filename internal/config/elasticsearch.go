package config

import (
	"cmp"
	"encoding/base64"
	"net"
	"regexp"
	"strings"
)

var (
	encodedKey = regexp.MustCompile(`^[A-Za-z0-9+/_-]+=*$`)
	cloudHost  = regexp.MustCompile(`^[A-Za-z0-9.-]+(:[0-9]{1,5})?$`)
)

// apiKey gives the encoded form, which the Authorization header takes. Beats and Logstash write id:key.
func (f field) apiKey() string {
	key := strings.TrimSpace(f.secret("api_key"))
	switch at := f.get("api_key"); {
	case strings.Contains(key, ":"):
		return base64.StdEncoding.EncodeToString([]byte(key))
	case key == "" && (at.given() || f.get("api_key_file").given()):
		at.failf("the API key is empty")
	case key != "" && !encodedKey.MatchString(key):
		at.failf("the API key must be the value that Elasticsearch gives as encoded, or id:api_key")
	}
	return key
}

// cloudURL reads a deployment's id, which is NAME:base64(DOMAIN$CLUSTER$KIBANA). The domain and
// the cluster may each end in a port, and the cluster's wins.
func (f field) cloudURL() string {
	id := strings.TrimSpace(f.required())
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(id[strings.LastIndex(id, ":")+1:], "="))
	parts := strings.Split(string(decoded), "$")
	if err != nil || len(parts) < 2 || !cloudHost.MatchString(parts[0]) || !cloudHost.MatchString(parts[1]) {
		f.failf("cloud_id must be the whole Cloud ID from the deployment's page, as in name:ZXUtd2VzdC0x...")
		return ""
	}
	domain, domainPort, _ := strings.Cut(parts[0], ":")
	cluster, clusterPort, _ := strings.Cut(parts[1], ":")
	return "https://" + net.JoinHostPort(cluster+"."+domain, cmp.Or(clusterPort, domainPort, "443"))
}
