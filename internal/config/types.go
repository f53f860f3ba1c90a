package config

import "waldex/internal/model"

// Source is one database, with its defaults filled in.
type Source struct {
	// Name is model.DefaultSource for the source key.
	Name string
	// URL and ReplicaURL may hold a password. ReplicaURL may be empty.
	URL         string
	ReplicaURL  string
	Slot        string
	Publication string
}

// OpenSearch is how to reach the cluster that holds the indexes, of either engine.
type OpenSearch struct {
	Engine model.Engine
	// URLs hold no credentials: those written in one are moved to Username and Password.
	URLs     []string
	Username string
	// Password has been read from password_file, if that was given.
	Password string
	// APIKey is in its encoded form, and has been read from api_key_file if that was given.
	APIKey string
	// AWS is set to sign requests with SigV4.
	AWS *AWS
	TLS TLS
}

// AWS names the scope of a SigV4 signature.
type AWS struct {
	Region string
}

// TLS has absolute paths of PEM files, each of which may be empty.
type TLS struct {
	CA   string
	Cert string
	Key  string
}

// Node is what belongs to this member alone.
type Node struct {
	Name string
	// DataDir is an absolute path.
	DataDir string
	HTTP    string
}

// Cluster is the founding members. It has none for a cluster of one.
type Cluster struct {
	// Members maps names to host:port.
	Members map[string]string
	// TLS is the absolute path of the certificates' folder, or empty.
	TLS string
}
