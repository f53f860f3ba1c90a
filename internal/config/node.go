package config

import (
	"cmp"
	"net"
	"os"
	"path/filepath"
	"strconv"
)

const defaultHTTP = "127.0.0.1:7301"

// DataDir gives the data directory alone, which is all that finding a node takes.
func (c *Config) DataDir() (string, error) {
	f := c.top().get("node").get("data_dir")
	return result(cmp.Or(f.file(), filepath.Join(c.dir, "waldex-data")), f)
}

// NamesNode reports whether the file gives this member a name.
func (c *Config) NamesNode() bool { return c.top().get("node").get("name").text() != "" }

// Node gives this member's settings. What flags has is taken in place of the
// file's value, which is then not expanded.
func (c *Config) Node(flags Node) (Node, error) {
	f, node := c.top().get("node"), flags
	if node.Name == "" {
		node.Name = f.get("name").text()
	}
	if node.Name == "" {
		host, err := os.Hostname()
		if err != nil {
			f.get("name").failf("name is required, as the host's name is unknown: %v", err)
		}
		node.Name = host
	} else if !plainName.MatchString(node.Name) {
		f.get("name").failf("the node's name (name, or --node) has %s", plainNameRule)
	}
	if node.HTTP == "" {
		node.HTTP = cmp.Or(f.get("http").text(), defaultHTTP)
	}
	if _, _, ok := splitAddress(node.HTTP); !ok {
		f.get("http").failf("the HTTP address (http, or --http) must be host:port, such as %s", defaultHTTP)
	}
	if f.err != nil {
		return Node{}, f.err
	}
	var err error
	if node.DataDir == "" {
		node.DataDir, err = c.DataDir()
	} else {
		node.DataDir, err = filepath.Abs(node.DataDir)
	}
	return node, err
}

// Cluster gives the founding members.
func (c *Config) Cluster() (Cluster, error) {
	f := c.top().get("cluster")
	if !f.given() {
		return Cluster{}, nil
	}
	cluster := Cluster{Members: map[string]string{}, TLS: f.get("tls").file()}
	holders := map[string]string{}
	for _, member := range f.get("members").entries() {
		if !plainName.MatchString(member.name) {
			member.failf("a member's name has %s", plainNameRule)
		}
		address := member.required()
		host, port, ok := splitAddress(address)
		switch ip := net.ParseIP(host); {
		case !ok || host == "" || port == 0 || ip.IsUnspecified():
			member.failf("%s needs the host:port at which the other members reach it, such as a.example:7300", member.name)
		case holders[address] != "":
			member.failf("%s and %s have the same address", holders[address], member.name)
		case cluster.TLS == "" && host != "localhost" && !ip.IsLoopback():
			member.failf("%s is not on loopback, so cluster needs tls: run `waldex certs DIR` and add `tls: DIR`", member.name)
		}
		cluster.Members[member.name], holders[address] = address, member.name
	}
	if len(cluster.Members) == 0 {
		f.get("members").failf("members is required; for a cluster of one, leave cluster out")
	}
	return result(cluster, f)
}

func splitAddress(address string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.ParseUint(digits, 10, 16)
	}
	return host, port, err == nil
}
