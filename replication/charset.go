package replication

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"

	"waldex/internal/model"
)

// charset converts between a database's encoding and UTF-8. Postgres would do that
// itself, but it fails on a byte that has no character, and a stream never gets past it.
// The nil charset is that of a UTF-8 database.
type charset struct {
	name string
	// decoded and encoded have the characters beyond ASCII. SQL_ASCII has none, and is taken for UTF-8.
	decoded, encoded map[string]string
}

const sqlASCII = "SQL_ASCII"

// charsetSQL has the server convert each character, so that the tables are its own. The
// third value says that the way back leads here, as two characters may have one meaning.
const charsetSQL = `
DO $$
DECLARE
	own name := pg_catalog.getdatabaseencoding(); code bytea; meaning bytea; pairs text[]; back boolean;
BEGIN
	FOR code IN
		WITH half AS (SELECT to_hex(n) AS hex FROM generate_series(161, 254) AS n),
			pair AS (SELECT a.hex || b.hex AS hex FROM half a, half b)
		SELECT decode(hex, 'hex') FROM (
			SELECT to_hex(n) FROM generate_series(128, 255) AS n WHERE own !~ '^EUC'
			UNION ALL SELECT hex FROM pair WHERE own ~ '^EUC'
			UNION ALL SELECT '8e' || hex FROM half WHERE own ~ '^EUC_J'
			UNION ALL SELECT '8f' || hex FROM pair WHERE own ~ '^EUC_J'
			UNION ALL SELECT '8e' || to_hex(plane) || hex FROM pair, generate_series(161, 167) AS plane WHERE own = 'EUC_TW') AS codes(hex)
	LOOP
		meaning := NULL; back := false;
		BEGIN
			meaning := convert(code, own, 'UTF8');
			back := convert(meaning, 'UTF8', own) = code;
		EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN NULL;
		END;
		IF meaning IS NOT NULL THEN
			pairs := array_append(pairs, concat_ws(' ', encode(code, 'hex'), encode(meaning, 'hex'), back));
		END IF;
	END LOOP;
	PERFORM set_config('waldex.charset', array_to_string(pairs, ','), true);
END $$;
SELECT current_setting('waldex.charset')`

// takeOverConversion has a session's text sent as the database holds it. The session's
// transcoder sees the server confirm that.
func (s *Source) takeOverConversion(ctx context.Context, conn *pgconn.PgConn) error {
	name := conn.ParameterStatus("server_encoding")
	if name == "UTF8" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if s.charset(name) == nil {
		c, err := readCharset(ctx, conn, name)
		if err != nil {
			return fmt.Errorf("reading the characters of encoding %s: %w", name, err)
		}
		s.charsets.Store(name, c)
	}
	return conn.Exec(ctx, "SET client_encoding = "+literal(name)).Close()
}

// charset gives nil for UTF8.
func (s *Source) charset(name string) *charset {
	known, _ := s.charsets.Load(name)
	c, _ := known.(*charset)
	return c
}

func (s *Source) charsetOf(conn *pgconn.PgConn) *charset {
	return s.charset(conn.ParameterStatus("client_encoding"))
}

func readCharset(ctx context.Context, conn *pgconn.PgConn, name string) (*charset, error) {
	c := &charset{name: name, decoded: map[string]string{}, encoded: map[string]string{}}
	if name == sqlASCII {
		return c, nil
	}
	row, err := lastRow(ctx, conn, charsetSQL)
	if err != nil {
		return nil, err
	}
	for pair := range strings.SplitSeq(row[0], ",") {
		values := strings.Fields(pair)
		code, _ := hex.DecodeString(values[0]) // Both come from encode().
		meaning, _ := hex.DecodeString(values[1])
		c.decoded[string(code)] = string(meaning)
		if _, known := c.encoded[string(meaning)]; !known || values[2] == "t" {
			c.encoded[string(meaning)] = string(code)
		}
	}
	return c, nil
}

// alphabet lists the characters that can bear on case. Unicode's other planes are
// for ideographs and private use.
func (c *charset) alphabet() []rune {
	if c == nil || c.name == sqlASCII {
		return slices.Concat(model.Between(1, 0x1FFFF), model.Between(0xE0000, 0xE0FFF))
	}
	chars := model.Between(1, 0x7F)
	for meaning := range c.encoded {
		if char, size := utf8.DecodeRuneInString(meaning); size == len(meaning) && size > 1 {
			chars = append(chars, char)
		}
	}
	slices.Sort(chars)
	return chars
}

func (c *charset) inByteOrder(text string) string {
	switch {
	case c == nil || c.name == sqlASCII:
		return text + ` COLLATE "C"`
	case c.width(utf8.RuneSelf) > 1:
		return "pg_catalog.convert_to(" + text + ", 'UTF8')"
	}
	// Each byte is replaced by its rank, which unlike a conversion cannot fail.
	var chars []string
	for b := utf8.RuneSelf; b <= 0xFF; b++ {
		chars = append(chars, string(c.decode(nil, []byte{byte(b)})))
	}
	ranked := slices.Sorted(slices.Values(chars))
	return fmt.Sprintf(`pg_catalog.translate(%s, '%s', '%s') COLLATE "C"`, text, strings.Join(ranked, ""), strings.Join(chars, ""))
}

// width is the length of the character that starts with a byte beyond ASCII.
func (c *charset) width(first byte) int {
	const shift2, shift3 = 0x8E, 0x8F
	switch {
	case !strings.HasPrefix(c.name, "EUC"):
		return 1
	case first == shift2 && c.name == "EUC_TW":
		return 4
	case first == shift3:
		return 3
	}
	return 2
}

// asciiPrefix is the length of the ASCII that starts text, which every encoding of a server shares.
func asciiPrefix(text []byte) int {
	for i, b := range text {
		if b >= utf8.RuneSelf {
			return i
		}
	}
	return len(text)
}

// decode adds the database's text as UTF-8.
func (c *charset) decode(out, text []byte) []byte {
	for {
		plain := asciiPrefix(text)
		out, text = append(out, text[:plain]...), text[plain:]
		if len(text) == 0 {
			return out
		}
		size := min(c.width(text[0]), len(text))
		if c.name == sqlASCII {
			_, size = utf8.DecodeRune(text)
		}
		meaning, known := c.decoded[string(text[:size])]
		switch {
		case known:
			out = append(out, meaning...)
		case c.name == sqlASCII && size > 1:
			out = append(out, text[:size]...)
		default:
			out = model.AppendStandIn(out, text[:size])
		}
		text = text[size:]
	}
}

// encode is the inverse of decode. It stops at a character that the encoding lacks, and gives that.
func (c *charset) encode(out, text []byte) (_ []byte, lacking rune) {
	for {
		plain := asciiPrefix(text)
		out, text = append(out, text[:plain]...), text[plain:]
		if len(text) == 0 {
			return out, 0
		}
		if code, rest := model.CutStandIn(text); code != nil {
			out, text = append(out, code...), rest
			continue
		}
		char, size := utf8.DecodeRune(text)
		// EUC_JIS_2004 has single codes for some letters with their accents.
		_, accent := utf8.DecodeRune(text[size:])
		if _, paired := c.encoded[string(text[:size+accent])]; paired {
			size += accent
		}
		code, known := c.encoded[string(text[:size])]
		switch {
		case known:
			out = append(out, code...)
		case c.name == sqlASCII:
			out = append(out, text[:size]...)
		default:
			return out, char
		}
		text = text[size:]
	}
}
