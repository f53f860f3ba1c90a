// Package decoder turns pgoutput messages and the tuples of a table load into
// the same rows of JSON fragments, less the columns that nothing uses. It does
// no I/O.
//
// Input is Postgres's text output with client_encoding UTF8, TimeZone UTC,
// DateStyle ISO, IntervalStyle postgres, bytea_output hex and extra_float_digits
// above 0. A value becomes what to_jsonb prints, without the spaces: valid UTF-8
// JSON on one line. There are exceptions. A pgvector value is an array of numbers,
// and a PostGIS value is GeoJSON. Any other type but hstore that has a cast to json
// of its own stays its text. money has the C locale's form, with its currency's
// decimals. json keeps \u0000, and has U+FFFD for half of a surrogate pair.
//
// No value stops the stream. One that cannot be carried becomes model.Unusable,
// with a reason that holds no row data: it does not parse as its type, JSON
// has no form for it, it nests more than 900 levels deep, or it takes its row past
// model.MaxRowBytes. Only a message that breaks the protocol is an error, and no input
// causes a panic.
//
// Buffers are reused, so a usable row costs no allocation, and a result is valid
// until the next call. Nothing here is safe for concurrent use.
package decoder
