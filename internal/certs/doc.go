// Package certs makes and loads the files for mutual TLS on the member port.
//
// A directory holds ca.crt and ca.key, and NAME.crt and NAME.key for each
// member. A node reads ca.crt and its own pair, never ca.key. A certificate
// stands for the member in its common name, not for a host, so it stays good
// when the member moves.
//
// A certificate whose subject has OU=waldex-operator is an operator's, and any other
// a member's. An operator's folder holds ca.crt, tls.crt and tls.key. No file that exists is ever overwritten.
package certs
