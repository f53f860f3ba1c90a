// Package api carries commands to a node, and answers its read-only HTTP port.
//
// A command is a Call: a POST with JSON both ways, sent to the Unix socket in the
// data directory. Only the owner of that directory can reach it. An operator
// with a certificate sends the same calls to the member port. A member that
// does not lead passes the call to the leader over the member port, where it is
// answered or refused but never passed on again, so a call cannot go in circles.
//
// Commands and members of different releases call each other during an upgrade, so
// the name of every field is in its JSON tag, and a test in cmd/waldex holds it.
// A node refuses a request with a field that it does not know.
//
// The HTTP port has no authentication. It changes nothing and shows no row data,
// and every request to it is limited in time, size and number.
package api
