package model

import "time"

// Moment is a time on a source's clock, in microseconds since 1970. Zero stands for none.
type Moment int64

// MomentOf drops what Postgres does not count.
func MomentOf(t time.Time) Moment { return Moment(t.UnixMicro()) }

// Time gives the moment in UTC.
func (m Moment) Time() time.Time { return time.UnixMicro(int64(m)).UTC() }

// Earlier gives the first of two moments, of which either may be none.
func (m Moment) Earlier(other Moment) Moment {
	if m == 0 || other != 0 && other < m {
		return other
	}
	return m
}

// Reached reports whether there is a moment, and now is at it or past it.
func (m Moment) Reached(now Moment) bool { return m != 0 && m <= now }
