package sinktest

import (
	"bytes"
	"io"
	"net/http"
	"sync/atomic"

	"waldex/testenv"
)

// BodyOf reads a request's body, and leaves it there to be passed on.
func BodyOf(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

// Answer is the rule of a proxy that answers everything itself.
func Answer(status int, page string) testenv.Rule {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		BodyOf(r)
		w.Header().Set("Location", "/login")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, page)
	}
}

// Times applies a rule to so many requests, and passes the others on.
func Times(n int32, rule testenv.Rule) testenv.Rule {
	var seen atomic.Int32
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if seen.Add(1) <= n {
			rule(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	}
}

// Limit refuses bodies above a size, as nginx does.
func Limit(size int) testenv.Rule {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if len(BodyOf(r)) > size {
			Answer(http.StatusRequestEntityTooLarge, "<html>413</html>")(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	}
}
