// Waldex keeps OpenSearch and Elasticsearch indexes equal to joins of Postgres tables.
//
// This package has the flags, the output and the wiring. Results go to stdout,
// and progress, logs and errors to stderr. A command exits 0 for yes, 1 for no
// and 2 for a wrong call or config. It expands only the values of the config that
// it needs, and prints users' text only through printable.
package main
