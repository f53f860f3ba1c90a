package draft

import (
	"regexp"
	"slices"
	"strings"
)

// harmless are the connection options that are known to hold no secret.
var harmless = []string{"host", "hostaddr", "port", "dbname", "user", "sslmode", "sslrootcert", "sslcert", "sslkey",
	"sslnegotiation", "channel_binding", "target_session_attrs", "connect_timeout", "service", "search_path", "options"}

var (
	// The last @ ends the credentials, since people leave /, ? and @ in passwords unescaped.
	postgresURL = regexp.MustCompile(`(?s)^(postgres(?:ql)?://)(?:([^:@/?]*)(?::.*)?@)?([^?@]*)(?:\?(.*))?$`)
	searchURL   = regexp.MustCompile(`(?s)^((?i:https?)://)(?:([^:@/?]*)(?::.*)?@)?((?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?(?:/[\w./-]*)?)(?:[?#][^@]*)?$`)
	keyword     = regexp.MustCompile(`(\w+)\s*=\s*('(?:\\.|[^'\\])*'|(?:\\.|[^\s\\])*)`)
)

// PostgresAddress gives a connection string without its passwords, or "" if that cannot be written as a default.
func PostgresAddress(connection string) string {
	var kept []string
	var address string
	if parts := postgresURL.FindStringSubmatch(connection); parts != nil {
		for option := range strings.SplitSeq(parts[4], "&") {
			if name, _, _ := strings.Cut(option, "="); slices.Contains(harmless, name) {
				kept = append(kept, option)
			}
		}
		address = parts[1] + strings.TrimPrefix(parts[2]+"@", "@") + parts[3] + strings.TrimSuffix("?"+strings.Join(kept, "&"), "?")
		if ambiguous(connection) {
			return ""
		}
	} else if !strings.Contains(connection, "://") {
		for _, pair := range keyword.FindAllStringSubmatch(connection, -1) {
			if slices.Contains(harmless, pair[1]) {
				kept = append(kept, pair[1]+"="+pair[2])
			}
		}
		address = strings.Join(kept, " ")
	}
	if strings.ContainsAny(address, "{}") {
		return ""
	}
	return address
}

// SearchAddress gives an HTTP URL without its credentials and its query, or "" if it is none, and the user it names.
func SearchAddress(url string) (address, user string) {
	parts := searchURL.FindStringSubmatch(url)
	if parts == nil || ambiguous(url) {
		return "", ""
	}
	// A user with no password may be a token.
	if strings.HasPrefix(url[len(parts[1]):], parts[2]+":") {
		user = parts[2]
	}
	return strings.ToLower(parts[1]) + parts[3], user
}

// ambiguous reports an @ after a ?. It may be in a password there, and what follows it no host.
func ambiguous(url string) bool {
	_, query, _ := strings.Cut(url, "?")
	return strings.Contains(query, "@")
}
