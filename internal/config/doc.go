// Package config finds and reads the config file.
//
// Load checks the file's syntax and keys. Values are expanded and checked by the
// methods of Config (Sources, Targets, Notify, Node, Cluster and Definitions), so that
// a command needs only the environment variables of the parts it uses.
//
// Show, Diff and Schema go the other way, from the same list of keys.
//
// Every mistake is a *plan.Error with file and line. None quotes a line of the
// file, a URL or a password.
package config
