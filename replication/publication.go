package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"waldex/internal/model"
	"waldex/internal/plan"
)

// ourComment marks a publication that waldex made for this slot, and may change or
// drop. Only the first line counts, which leaves room for more.
func (s *Source) ourComment() string { return "Made by waldex for slot " + s.listing().slot }

const (
	publishAll       = "SET (publish = 'insert, update, delete, truncate')"
	publishRoots     = "SET (publish_via_partition_root = true)"
	publishGenerated = "SET (publish_generated_columns = stored)"
)

// publicationSQL reads columns that only newer servers have through JSON.
const publicationSQL = `
SELECT json_build_object(
	'SQLName', quote_ident($1::text), 'Exists', p.oid IS NOT NULL, 'Stamp', p.oid || '/' || p.xmin::text,
	'Ours', split_part(obj_description(p.oid, 'pg_publication'), chr(10), 1) = $3,
	'Owned', coalesce(pg_has_role(pubowner, 'USAGE'), has_database_privilege(current_database(), 'CREATE')),
	'AllTables', puballtables, 'ViaRoot', pubviaroot, 'Generated', to_jsonb(p)->>'pubgencols' = 's',
	'AllOperations', pubinsert AND pubupdate AND pubdelete AND pubtruncate,
	'Keyless', NOT (pubinsert AND pubupdate AND pubdelete AND pubtruncate) AND EXISTS (
		SELECT FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid
		WHERE prpubid = p.oid AND relreplident <> 'f' AND NOT EXISTS (
			SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND (indisreplident OR indisprimary AND relreplident = 'd'))),
	'Members', (
		SELECT json_object_agg(c.oid, json_build_object(
			'SQLName', format('%%I.%%I', nspname, relname), 'Partitioned', relkind = 'p', 'Owned', pg_has_role(relowner, 'USAGE'),
			'Listed', r.oid || '/' || r.xmin::text, 'BySchema', %s,
			'Filtered', to_jsonb(r)->>'prqual' IS NOT NULL, 'Columns', to_jsonb(r)->'prattrs',
			'Stored', ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 's' AND NOT attisdropped),
			'Full', relreplident = 'f'))
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		LEFT JOIN pg_publication_rel r ON r.prrelid = c.oid AND r.prpubid = p.oid
		WHERE c.oid = ANY ($2::oid[])))
FROM (SELECT) AS one LEFT JOIN pg_publication p ON pubname = $1::text::name`

// bySchemaSQL has the table's tie to its schema, which a move away and back renews.
const bySchemaSQL = `(
	SELECT s.oid || '/' || d.xmin::text FROM pg_publication_namespace s, pg_depend d
	WHERE pnpubid = p.oid AND pnnspid = c.relnamespace
	  AND d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.refclassid = 'pg_namespace'::regclass LIMIT 1)`

// publication is the result of publicationSQL.
type publication struct {
	SQLName, Stamp string
	Exists, Ours   bool
	// Owned is set if the role may alter it, or make it.
	Owned                                        bool
	AllTables, AllOperations, ViaRoot, Generated bool
	// Keyless is set if it lacks an operation, and has a table whose updates would fail once published.
	Keyless bool
	Members map[model.OID]member

	major int
}

// member is how a table stands with the publication.
type member struct {
	SQLName string
	// Listed and BySchema stamp the ways in which it is published, if it is.
	Listed, BySchema                   string
	Partitioned, Owned, Filtered, Full bool
	// Columns is its column list, and Stored its stored generated columns.
	Columns, Stored []model.ColumnNum
}

func (s *Source) readPublication(ctx context.Context, conn *pgx.Conn, oids []model.OID) (*publication, error) {
	version, bySchema := major(conn.PgConn()), bySchemaSQL
	if version < 15 {
		bySchema = "NULL"
	}
	p := &publication{}
	err := conn.QueryRow(ctx, fmt.Sprintf(publicationSQL, bySchema), s.publication, oids, s.ourComment()).Scan(p)
	p.major = version // after Scan, which zeroes all of p
	return p, err
}

// covers reports whether the table is published without being named.
func (p *publication) covers(m member) bool { return p.AllTables || m.BySchema != "" }

// adjustable reports whether waldex may do more than add tables. Someone else's
// options and filters may serve other subscribers.
func (p *publication) adjustable() bool { return p.Ours && p.Owned }

func (p *publication) alter(action string) string {
	return "ALTER PUBLICATION " + p.SQLName + " " + action + ";"
}

func (p *publication) create(tables []string) string {
	sql := "CREATE PUBLICATION " + p.SQLName
	if len(tables) > 0 {
		sql += " FOR TABLE " + strings.Join(tables, ", ")
	}
	if p.major >= 18 {
		return sql + " WITH (publish_via_partition_root = true, publish_generated_columns = stored);"
	}
	return sql + " WITH (publish_via_partition_root = true);"
}

// Lack is what the publication leaves out of one table. Fix is the owner's SQL.
type Lack struct {
	model.Problem
	// Repairable is set if Publish will put it right.
	Repairable bool

	statements []string
}

// lacks compares the publication with the uses. A table that is gone lacks nothing.
func (p *publication) lacks(uses []Use) map[model.OID]*Lack {
	needed := map[model.OID][]model.ColumnNum{}
	var fit []string
	for _, use := range uses {
		oid := use.Table.ID.OID
		_, seen := needed[oid]
		if m, exists := p.Members[oid]; exists && use.Table.Unfit == nil && !seen {
			fit = append(fit, m.SQLName)
		}
		needed[oid] = slices.Concat(needed[oid], use.Columns, use.Table.Identity)
	}
	allOwned := !slices.ContainsFunc(uses, func(use Use) bool {
		m, exists := p.Members[use.Table.ID.OID]
		return exists && use.Table.Unfit == nil && !m.Owned
	})
	lacks := map[model.OID]*Lack{}
	// All or nothing, so that the owner is not left with a publication that the role owns.
	missing := &Lack{
		Problem:    *newProblem("publication_missing", p.create(fit), "publication %s does not exist", p.SQLName),
		Repairable: p.Owned && allOwned,
		statements: []string{p.create(fit)},
	}
	for _, use := range uses {
		oid := use.Table.ID.OID
		m, exists := p.Members[oid]
		switch {
		case !exists:
		case use.Table.Unfit != nil:
			lacks[oid] = &Lack{Problem: *use.Table.Unfit}
		case !p.Exists:
			lacks[oid] = missing
		default:
			if lack := p.lack(use.Table, m, needed[oid]); lack != nil {
				lacks[oid] = lack
			}
		}
	}
	return lacks
}

func (p *publication) lack(table *plan.Table, m member, columns []model.ColumnNum) *Lack {
	lack := &Lack{Repairable: true}
	var missing []string
	note := func(what string, may bool, actions ...string) {
		missing, lack.Repairable = append(missing, what), lack.Repairable && may
		for _, action := range actions {
			lack.statements = append(lack.statements, p.alter(action))
		}
	}
	var unlisted []string
	for _, column := range table.Columns {
		if len(m.Columns) > 0 && slices.Contains(columns, column.Num) && !slices.Contains(m.Columns, column.Num) {
			unlisted = append(unlisted, quote(column.Name))
		}
	}
	filtered := m.Filtered && !p.covers(m)
	keepsList := len(m.Columns) > 0 && unlisted == nil && !filtered
	needsGenerated := p.major >= 18 && slices.ContainsFunc(m.Stored, func(num model.ColumnNum) bool {
		return m.Full || m.Partitioned && p.adjustable() || slices.Contains(columns, num) // a partition may be FULL
	})

	// Options come first, since without them adding the table may fail its updates.
	if !p.AllOperations {
		note("some of its inserts, updates, deletes and truncates", p.adjustable() && !p.Keyless, publishAll)
	}
	if m.Partitioned && !p.ViaRoot {
		note("its partitions' changes under its own name", p.adjustable(), publishRoots)
	}
	if needsGenerated && !p.Generated && !keepsList {
		note("its generated columns", p.adjustable(), publishGenerated)
	}
	add, drop := "ADD TABLE ONLY "+m.SQLName, "DROP TABLE ONLY "+m.SQLName
	switch {
	case m.Listed == "" && !p.covers(m):
		note("the whole table", p.Owned && m.Owned, add)
	case filtered:
		note("the rows that its row filter hides", p.adjustable() && m.Owned, drop, add)
	case unlisted != nil:
		note("column "+strings.Join(unlisted, ", "), p.adjustable() && m.Owned, drop, add)
	}
	if missing == nil {
		return nil
	}
	lack.Problem = *newProblem("publication_incomplete", strings.Join(lack.statements, " "),
		"table %s: publication %s leaves out %s", m.SQLName, p.SQLName, strings.Join(missing, ", and "))
	return lack
}

func tablesOf(uses []Use) []model.OID {
	oids := make([]model.OID, len(uses))
	for i, use := range uses {
		oids[i] = use.Table.ID.OID
	}
	slices.Sort(oids)
	return slices.Compact(oids)
}

// Unpublished finds what the publication lacks, by table, and changes nothing.
// An unfit table lacks what makes it so.
func (s *Source) Unpublished(ctx context.Context, uses []Use) (lacks map[model.OID]*Lack, err error) {
	err = s.withPublication(ctx, "reading the publication", tablesOf(uses), func(p *publication) []string {
		lacks = p.lacks(uses)
		return nil
	})
	return lacks, err
}

// Publish makes or extends the publication as far as the role may, and returns
// a Problem with the owner's SQL for the rest. It never adds an unfit table.
func (s *Source) Publish(ctx context.Context, uses []Use) error { return s.publish(ctx, uses) }

// publish runs some settings before any change that it makes.
func (s *Source) publish(ctx context.Context, uses []Use, settings ...string) error {
	var left []*Lack
	oids := tablesOf(uses)
	err := s.withPublication(ctx, "changing the publication", oids, func(p *publication) (statements []string) {
		lacks := p.lacks(uses)
		if !p.Exists && len(lacks) == 0 {
			// A slot needs a publication older than itself, even an empty one.
			lacks[0] = &Lack{
				Problem:    *newProblem("publication_missing", p.create(nil), "publication %s does not exist", p.SQLName),
				Repairable: p.Owned, statements: []string{p.create(nil)},
			}
			oids = []model.OID{0}
		}
		for _, oid := range oids {
			if lack := lacks[oid]; lack != nil && lack.Repairable {
				statements = appendNew(statements, lack.statements...)
			} else if lack != nil {
				left = append(left, lack)
			}
		}
		if !p.Exists && statements != nil {
			statements = append(statements, "COMMENT ON PUBLICATION "+p.SQLName+" IS "+literal(s.ourComment())+";")
		}
		if statements != nil {
			statements = slices.Concat(settings, statements)
		}
		return statements
	})
	if err != nil || left == nil {
		return err
	}
	joined := JoinLacks(left)
	return s.problem(joined.Code, joined.Fix, "%s", joined.Message)
}

// JoinLacks gives one problem for several, with all of the owner's SQL.
func JoinLacks(lacks []*Lack) *model.Problem {
	var messages, fixes []string
	for _, lack := range lacks {
		messages = appendNew(messages, lack.Message)
		if fixes = appendNew(fixes, lack.statements...); lack.statements == nil {
			fixes = appendNew(fixes, lack.Fix)
		}
	}
	if named := 10; len(messages) > named {
		messages = append(messages[:named], fmt.Sprintf("and so on for %d more tables", len(messages)-named))
	}
	return newProblem(lacks[0].Code, strings.Join(fixes, "\n    "), "%s", strings.Join(messages, "; "))
}

func appendNew(all []string, more ...string) []string {
	for _, text := range more {
		if !slices.Contains(all, text) {
			all = append(all, text)
		}
	}
	return all
}

// Unpublish takes tables out of the publication, if waldex made it.
func (s *Source) Unpublish(ctx context.Context, oids []model.OID) error {
	return s.unpublish(ctx, oids)
}

func (s *Source) unpublish(ctx context.Context, oids []model.OID, settings ...string) error {
	return s.withPublication(ctx, "changing the publication", oids, func(p *publication) (statements []string) {
		for _, m := range p.Members {
			if p.adjustable() && m.Listed != "" {
				statements = append(statements, p.alter("DROP TABLE ONLY "+m.SQLName))
			}
		}
		if statements != nil {
			statements = slices.Concat(settings, statements)
		}
		return statements
	})
}

// DropPublication drops the publication, if waldex made it.
func (s *Source) DropPublication(ctx context.Context) error {
	return s.withPublication(ctx, "dropping the publication", nil, func(p *publication) []string {
		if !p.Ours {
			return nil
		}
		return []string{"DROP PUBLICATION IF EXISTS " + p.SQLName + ";"}
	})
}

// ErrLocked means that the publication can be changed once another session is done.
var ErrLocked = errors.New("a table is locked, as by VACUUM, CREATE INDEX or a migration")

// withPublication runs, in one transaction, the statements that decide gives.
func (s *Source) withPublication(ctx context.Context, doing string, oids []model.OID, decide func(*publication) []string) error {
	return s.call(ctx, doing, func(ctx context.Context, conn *pgxpool.Conn) error {
		p, err := s.readPublication(ctx, conn.Conn(), oids)
		if err != nil {
			return err
		}
		if statements := decide(p); statements != nil {
			err = conn.Conn().PgConn().Exec(ctx, strings.Join(statements, "\n")).Close()
		}
		if answer, ok := errors.AsType[*pgconn.PgError](err); ok && answer.Code == lockNotAvailable {
			return ErrLocked
		}
		return err
	})
}
