package replication

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"waldex/internal/model"
	"waldex/internal/plan"
)

var (
	// ErrGap means that the slot has reached changes made while the publication
	// did not exist. They cannot be had, so the slot must be replaced.
	ErrGap = errors.New("the publication did not exist when some changes were made")
	// ErrUnsendable means that the slot has reached a change that it can never get
	// past, so it must be replaced.
	ErrUnsendable = errors.New("a row was too large for Postgres to send")
	// ErrTableChanged means that a table is no longer as the catalog described it.
	ErrTableChanged = errors.New("the table has changed since the catalog was read")
)

// The SQLSTATE codes that are told apart.
const (
	untranslatable        = "22P05"
	invalidBytes          = "22021"
	invalidParameter      = "22023"
	readOnlyTransaction   = "25006"
	invalidAuthorization  = "28000"
	invalidPassword       = "28P01"
	undefinedDatabase     = "3D000"
	undefinedSchema       = "3F000"
	insufficientPrivilege = "42501"
	syntaxError           = "42601"
	undefinedColumn       = "42703"
	undefinedObject       = "42704"
	undefinedTable        = "42P01"
	tooManyConnections    = "53300"
	limitExceeded         = "53400"
	fixedParameter        = "55P02"
	lockNotAvailable      = "55P03"
	queryCanceled         = "57014"
	cannotConnectNow      = "57P03"
	undefinedFile         = "58P01"
)

// serverError gives what Postgres said, which is empty if err is not its answer.
func serverError(err error) *pgconn.PgError {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer
	}
	return &pgconn.PgError{}
}

// cannotSend reports whether a value or a row came to more than the 1 GB that
// Postgres can allocate. The message is an internal one, and so never translated.
func cannotSend(answer *pgproto3.ErrorResponse) bool {
	return answer.Routine == "enlargeStringInfo" || strings.HasPrefix(answer.Message, "invalid memory alloc request size")
}

// refusesStatement tells a fault of the statement from one of the connection,
// the server's resources or concurrent work.
func refusesStatement(answer *pgconn.PgError) bool {
	return len(answer.Code) == 5 && !strings.Contains("08 28 3D 40 53 57 58", answer.Code[:2]) &&
		answer.Code != lockNotAvailable && answer.SeverityUnlocalized == "ERROR"
}

func newProblem(code, fix, format string, args ...any) *model.Problem {
	return &model.Problem{Code: code, Message: fmt.Sprintf(format, args...), Fix: fix}
}

// problem is one of the source as a whole, and names it.
func (s *Source) problem(code, fix, format string, args ...any) *model.Problem {
	return newProblem(code, fix, "%s: %s", s.label(), fmt.Sprintf(format, args...))
}

func (s *Source) label() string { return plan.SourceSubject(s.name) }

func (s *Source) pooler(sign string) *model.Problem {
	return s.problem("connection_pooler", "Use the address of Postgres itself: replication needs a session of its own.",
		"the URL seems to lead to a connection pooler, such as PgBouncer: %s", sign)
}

// explain makes a Problem of a failure that needs an operator, and says of any
// other what was being done.
func (s *Source) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	if problem, ok := errors.AsType[*model.Problem](err); ok {
		return problem
	}
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	answer := serverError(err)
	switch {
	case strings.Contains(answer.Message, "unsupported startup parameter"):
		return s.pooler("it refused a start-up parameter that Postgres accepts") // which one differs with each try
	case connecting && (answer.Code == undefinedObject || answer.Code == fixedParameter):
		return s.problem("source_config", "Take that parameter out of the URL.", "the server refused a parameter of the URL: %s", answer.Message)
	case connecting && strings.HasSuffix(err.Error(), "server refused TLS connection"): // and no plain attempt followed
		return s.problem("postgres_tls", "Turn ssl on in Postgres, or relax the URL's sslmode.", "the URL requires TLS, which the server does not offer")
	case unverified || unknownCA:
		return s.problem("postgres_tls", "Name the server's CA with sslrootcert in the URL, and use a host name that its certificate has.", "%v", err)
	case answer.Code == invalidPassword || answer.Code == invalidAuthorization:
		return s.problem("postgres_login", "Correct the URL's user, password or sslmode, or admit them in pg_hba.conf.",
			"the login was refused: %s", answer.Message)
	case answer.Code == undefinedDatabase:
		return s.problem("database_missing", "Correct the database's name in the URL.", "%s", answer.Message)
	case answer.Code == insufficientPrivilege && connecting && answer.Routine == "CheckMyDatabase":
		return s.problem("missing_privilege", "GRANT CONNECT ON DATABASE "+quote(cmp.Or(s.primary.Database, s.primary.User))+" TO "+quote(s.primary.User)+";",
			"%s", answer.Message)
	case answer.Code == insufficientPrivilege:
		return s.problem("missing_privilege", "Grant it to role "+quote(s.primary.User)+"; docs/postgres.md lists what waldex needs.",
			"%s: %s", doing, answer.Message)
	case answer.Code == invalidBytes || answer.Code == untranslatable:
		return s.problem("invalid_encoding", "In the config, use only characters that the database's encoding has.",
			"%s: some text has a character that the database's encoding lacks", doing)
	}
	return fmt.Errorf("%s: %s: %w", s.label(), doing, err)
}
