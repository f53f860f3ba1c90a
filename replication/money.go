package replication

import (
	"context"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const moneyOID = 790

// currency is what lc_monetary makes of money. Postgres stores a count of the smallest
// coin, so only the locale says where the decimal point goes.
type currency struct {
	locale        string
	extraDecimals int
	// point is the locale's decimal point.
	point string
	// settings changes whenever the locale may have.
	settings string
}

// settingsSQL rounds the time of a reload, which each session takes for itself.
const settingsSQL = `SELECT concat_ws(' ', date_trunc('second', pg_conf_load_time()), (
	SELECT string_agg(concat(setdatabase, '/', setrole, setting), ' ' ORDER BY setdatabase, setrole)
	FROM pg_db_role_setting, unnest(setconfig) AS setting WHERE starts_with(setting, 'lc_monetary=')))`

// readCurrency asks a session of its own, since the others hide the database's locale behind C.
func (s *Source) readCurrency(ctx context.Context, pooled *pgconn.PgConn) (*currency, error) {
	settings, err := lastRow(ctx, pooled, settingsSQL)
	if err != nil {
		return nil, err
	}
	if known := s.currency.Load(); known != nil && known.settings == settings[0] {
		return known, nil
	}
	config := s.primary.Copy()
	config.RuntimeParams["options"] = strings.Replace(config.RuntimeParams["options"], " -c lc_monetary=C ", " ", 1)
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	found := &currency{settings: settings[0]}
	row, err := lastRow(ctx, conn, "SELECT current_setting('lc_monetary'), scale(0::money::numeric) - 2, substring(0::money::text FROM '0([^0])0')")
	if err == nil {
		found.locale, found.point = row[0], row[2]
		found.extraDecimals, err = strconv.Atoi(row[1])
	}
	// With a symbol that the encoding lacks, nobody can use money under that locale.
	if err != nil && !badValue(err) {
		return nil, err
	}
	s.currency.Store(found)
	return found, nil
}

// knownCurrency is the one that was last read. A new leader may run a query before it has read the catalog.
func (s *Source) knownCurrency(ctx context.Context) (known *currency, err error) {
	if known = s.currency.Load(); known != nil {
		return known, nil
	}
	err = s.call(ctx, "reading lc_monetary", func(ctx context.Context, conn *pgxpool.Conn) (err error) {
		known, err = s.readCurrency(ctx, conn.Conn().PgConn())
		return err
	})
	return known, err
}

// use makes the rest of a transaction cast money as the application's sessions do.
func (c *currency) use(ctx context.Context, conn *pgconn.PgConn) error {
	if c.extraDecimals == 0 {
		return nil
	}
	return conn.Exec(ctx, "SET LOCAL lc_monetary = "+literal(c.locale)).Close()
}

// amounts turns money as documents have it into what a transaction reads after use.
func (c *currency) amounts(texts []string) []string {
	local := strings.NewReplacer("$", "", ",", "", ".", c.point)
	amounts := make([]string, len(texts))
	for i, text := range texts {
		amounts[i] = local.Replace(text)
	}
	return amounts
}
