package search

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"waldex/internal/model"
	"waldex/sink"
)

var errGarbled = errors.New("the reply is cut short, is over 16 MiB, or is not from the search engine")

const (
	codeUnreachable = "opensearch_unreachable"
	codeOverloaded  = "opensearch_overloaded"
	codeUnavailable = "opensearch_unavailable"
	codeCredentials = "opensearch_credentials"
	codeForbidden   = "opensearch_forbidden"

	overloadedFix = "waldex has slowed down and keeps trying. If this lasts, give {Engine} more heap or more nodes."
)

// silence is a request that got no whole reply.
type silence struct {
	engine   *engine
	endpoint string
	cause    error
}

func (s *silence) Error() string {
	cause := s.cause
	if inner := errors.Unwrap(cause); inner != nil {
		cause = inner // the outer error repeats the URL
	}
	return fmt.Sprintf("no answer from %s at %s: %s", s.engine.Title(), s.endpoint, sink.Printable(cause.Error()))
}

// problem is nil unless the silence needs an operator.
func (s *silence) problem() *model.Problem {
	if problem, ok := errors.AsType[*model.Problem](s.cause); ok {
		return problem
	}
	var fix string
	if _, ok := errors.AsType[*tls.CertificateVerificationError](s.cause); ok {
		fix = "Set {engine}.tls.ca to the authority that signed the server's certificate, and use a host name that the certificate lists."
	} else if _, ok := errors.AsType[tls.RecordHeaderError](s.cause); ok {
		fix = "The server does not speak TLS on that port: correct {engine}.url."
	} else if op, ok := errors.AsType[*net.OpError](s.cause); ok && op.Op == "remote error" {
		fix = "Set {engine}.tls.cert and {engine}.tls.key to a client certificate that the server trusts."
	} else {
		return nil
	}
	return &model.Problem{Code: "opensearch_tls", Message: s.Error(), Fix: s.engine.Words(fix)}
}

// exception is an error as the engine writes it. Reason may quote a document.
type exception struct {
	Type     string     `json:"type"`
	Reason   string     `json:"reason"`
	CausedBy *exception `json:"caused_by"`
}

// has reports whether the exception or one of its causes is of one of the types.
func (e *exception) has(types ...string) bool {
	return e != nil && (slices.Contains(types, e.Type) || e.CausedBy.has(types...))
}

// reasons gives the outermost reason and the innermost.
func (e *exception) reasons() string {
	root := e
	for root.CausedBy != nil {
		root = root.CausedBy
	}
	if strings.Contains(e.Reason, root.Reason) {
		return sink.Printable(e.Reason)
	}
	return sink.Printable(e.Reason) + ": " + sink.Printable(root.Reason)
}

// refusal is an error status, of a request or of one item in it. The exception
// is empty where a proxy answered.
type refusal struct {
	engine *engine
	status int
	exception
}

func (c *Cluster) newRefusal(status int, reply []byte) *refusal {
	var parsed struct{ Error exception }
	_ = json.Unmarshal(reply, &parsed) // a proxy's page leaves the status alone to judge by
	return &refusal{engine: c.engine, status: status, exception: parsed.Error}
}

// Error leaves out the reason, which may be row data.
func (r *refusal) Error() string {
	if r.Type == "" {
		return strings.TrimSpace(fmt.Sprintf("%s answered %d %s", r.engine.Title(), r.status, http.StatusText(r.status)))
	}
	return fmt.Sprintf("%s answered %d %s", r.engine.Title(), r.status, sink.Printable(r.Type))
}

func (r *refusal) overloaded() bool {
	return !r.has("cluster_block_exception") && (r.status == http.StatusTooManyRequests ||
		r.has("circuit_breaking_exception", "rejected_execution_exception", "opensearch_rejected_execution_exception", "es_rejected_execution_exception"))
}

// problem is nil unless the refusal needs an operator whatever was asked. The
// reasons that it quotes name indexes, blocks, roles and pipelines, never rows.
func (r *refusal) problem() *model.Problem {
	made := func(code, message, fix string) *model.Problem {
		return &model.Problem{Code: code, Message: message, Fix: r.engine.Words(fix)}
	}
	blocked := r.Type == "cluster_block_exception" || r.Type == "index_create_block_exception"
	switch {
	case blocked && r.status == http.StatusTooManyRequests:
		return made("opensearch_disk_full", r.engine.Title()+" takes no writes, as when a disk is nearly full: "+r.reasons(),
			"Free disk space or add a node. {Engine} then lifts the block, and waldex goes on.")
	case blocked && r.status < http.StatusInternalServerError:
		return made("opensearch_write_block", r.engine.Title()+" blocks writes: "+r.reasons(),
			"Lift the block, such as index.blocks.write or cluster.blocks.read_only. waldex then goes on.")
	case r.has("index_closed_exception"):
		return made("opensearch_index_closed", "the index is closed", "Open it with POST /INDEX/_open. waldex then goes on.")
	case r.status == http.StatusUnauthorized:
		return made(codeCredentials, r.engine.Title()+" does not accept the credentials (401)",
			"Correct "+r.engine.credentials+".")
	case r.status == http.StatusForbidden:
		message := r.engine.Title() + " denies access (403)"
		if r.Type == "security_exception" {
			message += ": " + r.reasons()
		}
		return made(codeForbidden, message, r.engine.denied)
	case r.Type == "illegal_argument_exception" && strings.HasPrefix(r.Reason, "pipeline with id ["):
		return made("opensearch_pipeline_missing", "the index's ingest pipeline is missing: "+r.reasons(),
			"Create the pipeline, or take it out of the index's settings. waldex then goes on.")
	case r.status/100 == 3:
		return made("opensearch_redirect", r.Error()+", and waldex follows no redirect",
			"Set {engine}.url to the address that serves the API itself.")
	}
	return nil
}

// refused reports whether err is a refusal with an exception of one of the types.
func refused(err error, types ...string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.has(types...)
}

// public is err as callers get it: a [sink.Failure], around a Problem where an operator
// is needed. It is deferred, with what was being done.
func public(err *error, doing string) {
	if *err == nil {
		return
	}
	if refused(*err, "index_not_found_exception") {
		*err = sink.ErrIndexMissing
	}
	if problem := needsOperator(*err); problem != nil {
		*err = classify(sink.About(doing, problem))
	} else {
		*err = classify(fmt.Errorf("%s: %w", doing, *err))
	}
}

func needsOperator(err error) *model.Problem {
	if s, ok := errors.AsType[*silence](err); ok {
		return s.problem()
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.problem()
	}
	problem, _ := errors.AsType[*model.Problem](err)
	return problem
}

// classify says how to retry after an error, and what to tell a person and when.
func classify(err error) *sink.Failure {
	f := &sink.Failure{Err: err, Problem: needsOperator(err)}
	s, silent := errors.AsType[*silence](err)
	r, isRefusal := errors.AsType[*refusal](err)
	f.Throttled = isRefusal && r.overloaded()
	if f.Throttled || isRefusal && sink.TimedOut(r.status) || silent && sink.Connected(s.cause) {
		f.Remedy = sink.SlowDown
	}
	transient := func(code, fix string, grace time.Duration) {
		f.Problem, f.Grace = &model.Problem{Code: code, Message: err.Error(), Fix: fix}, grace
	}
	switch {
	case f.Problem != nil:
		f.Forbidden = f.Problem.Code == codeForbidden
	case silent:
		transient(codeUnreachable, s.engine.Words("Check that {Engine} runs, and that {engine}.url reaches it from this machine. waldex keeps trying."), time.Second)
	case f.Throttled:
		transient(codeOverloaded, r.engine.Words(overloadedFix), 5*time.Second)
	case isRefusal && r.has("unavailable_shards_exception"):
		transient(codeUnavailable, "No node has one of the index's shards: GET /_cluster/allocation/explain says why. Bring its node back. "+
			"If every copy is gone for good, allocate an empty primary or delete the index, and waldex fills it again.", 5*time.Second)
	default:
		transient(codeUnavailable, "Look at GET /_cluster/health and the logs of the search cluster and of any proxy before it. waldex keeps trying.", 5*time.Second)
		f.Forbidden = isRefusal && r.status < http.StatusRequestTimeout
	}
	return f
}
