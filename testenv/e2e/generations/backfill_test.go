package generations

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"waldex/testenv"
)

var contains = strings.Contains

func (s *shop) versions() map[string]int64 {
	return s.search.Versions(s, s.alias)
}

// requireWritten expects just these documents to have newer versions, and gives the versions now.
func (s *shop) requireWritten(before map[string]int64, want ...int) map[string]int64 {
	s.Helper()
	var written []int
	now := s.versions()
	for id, version := range now {
		if version > before[id] {
			number, _ := strconv.Atoi(id)
			written = append(written, number)
		}
	}
	if slices.Sort(written); !slices.Equal(written, want) {
		s.Fatalf("written: %v, want %v", written, want)
	}
	return now
}

func TestBackfillOnAnIdleDatabase(t *testing.T) {
	s := running(t, key("tenant: {column: category_id}")...)
	versions := s.versions()
	s.run("backfill ALIAS", 0)
	versions = s.requireWritten(versions, testenv.Column[int](t, s.db, `SELECT id FROM products ORDER BY id`)...)
	s.run("backfill ALIAS --id 7 --id 9", 0)
	versions = s.requireWritten(versions, 7, 9)
	s.run("backfill ALIAS --tenant 5", 0)
	s.requireWritten(versions, 4)

	since := time.Now().Format(time.RFC3339Nano)
	lsn := testenv.Value[string](t, s.db, `SELECT (pg_current_wal_lsn() + 1)::text`)
	s.db.Exec(t, `UPDATE products SET title = 'Later' WHERE id IN (20, 21)`)
	s.requireEqual(testenv.ShopQuery)
	for _, moment := range []string{lsn, since} {
		versions = s.versions()
		s.run("backfill ALIAS --since "+moment, 0)
		s.requireWritten(versions, 20, 21)
	}
	s.requireEqual(testenv.ShopQuery)
	s.run("backfill ALIAS --since yesterday", 2, "--since takes")
	s.run("backfill ALIASS", 2, "did you mean ALIAS")
}

func TestPauseKeepsTheSlotMoving(t *testing.T) {
	s := running(t)
	versions := s.versions()
	s.run("pause", 0)
	s.db.Exec(t, `UPDATE products SET title = 'While paused' WHERE id = 3`)
	written := testenv.Value[string](t, s.db, `SELECT pg_current_wal_lsn()::text`)
	testenv.Eventually(t, func() error {
		return s.db.Scan(new(int), `SELECT 1 FROM pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn >= $1`, written)
	})
	s.run("status", 1, "index_paused", "ALIAS paused ALIAS_v1 1 0")
	s.run("wait", 1, "waldex resume")
	s.search.Refresh(t, s.alias)
	s.requireWritten(versions)
	s.run("resume ALIAS", 0)
	s.requireEqual(testenv.ShopQuery)
}
