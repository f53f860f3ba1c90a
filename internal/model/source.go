package model

import "strings"

// A source in the file is one database. Where each tenant has a database, two more kinds of
// name are derived from the file's, which has no slash: "source/" is its server, and
// "source/org_a" one of the other databases there.

// MaxDatabases is how many tenants' databases a cluster follows on one server. Postgres decodes all
// of its WAL for each, and every entry of the log stores the positions of all.
const MaxDatabases = 100

// ServerSource names the server of a source of any kind.
func ServerSource(source string) string { return FileSource(source) + "/" }

// DatabaseSource names a tenant's database on the server of a source of any kind.
func DatabaseSource(source, database string) string { return ServerSource(source) + database }

// FileSource is the source in the file that a name is derived from, or else that name.
func FileSource(name string) string {
	source, _, _ := strings.Cut(name, "/")
	return source
}

// DatabaseOf gives the database that a DatabaseSource names, and "" for any other name.
func DatabaseOf(name string) string {
	_, database, _ := strings.Cut(name, "/")
	return database
}

// IsServer reports whether a name is a ServerSource.
func IsServer(name string) bool { return name == ServerSource(name) }

// VersionSource is the source whose position and time stand for this one's in a version.
// Tenants' databases come and go, so for them it is their server.
func VersionSource(name string) string {
	if DatabaseOf(name) != "" {
		return ServerSource(name)
	}
	return name
}
