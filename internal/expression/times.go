package expression

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// In microseconds, which is what Postgres counts.
const (
	second int64 = 1_000_000
	minute       = 60 * second
	hour         = 60 * minute
	day          = 24 * hour
)

// scanner reads the parts of a date or a time.
type scanner struct {
	rest   string
	broken bool
}

func scan(text string) *scanner { return &scanner{rest: strings.TrimSpace(text)} }

func (s *scanner) done() bool { return !s.broken && s.rest == "" }

func (s *scanner) check(holds bool) { s.broken = s.broken || !holds }

// skip passes a word in any case, if it comes next.
func (s *scanner) skip(word string) bool {
	found := len(s.rest) >= len(word) && strings.EqualFold(s.rest[:len(word)], word)
	if found {
		s.rest = s.rest[len(word):]
	}
	return found
}

func (s *scanner) atDigit() bool { return s.rest != "" && s.rest[0]-'0' <= 9 }

// number reads from fewest to most digits, and tells how many there were.
func (s *scanner) number(fewest, most int) (n int64, digits int) {
	for ; digits < most && s.atDigit(); digits++ {
		n, s.rest = 10*n+int64(s.rest[0]-'0'), s.rest[1:]
	}
	s.check(digits >= fewest)
	return n, digits
}

func (s *scanner) upTo(limit int64) int64 {
	n, _ := s.number(1, 2)
	s.check(n <= limit)
	return n
}

// minutes reads what follows the hours: :MM, :MM:SS or :MM:SS.ffffff.
func (s *scanner) minutes() int64 {
	s.check(s.skip(":"))
	micros := s.upTo(59) * minute
	if !s.skip(":") {
		return micros
	}
	micros += s.upTo(59) * second
	if s.skip(".") {
		fraction, digits := s.number(1, 6)
		micros += fraction * int64(math.Pow10(6-digits))
	}
	return micros
}

func (s *scanner) clock() int64 {
	hours := s.upTo(24)
	micros := hours*hour + s.minutes()
	s.check(micros <= day)
	return micros
}

// zone reads an offset from UTC, if there is one.
func (s *scanner) zone() (east int64) {
	s.skip(" ")
	sign := int64(1)
	switch {
	case s.skip("-"):
		sign = -1
	case !s.skip("+"):
		_ = s.skip("Z") || s.skip("UTC")
		return 0
	}
	hours, digits := s.number(1, 2)
	s.check(hours <= 15)
	if s.atDigit() {
		minutes, _ := s.number(2, 2)
		s.check(digits == 2 && minutes <= 59)
		east = minutes * minute
	} else if strings.HasPrefix(s.rest, ":") {
		east = s.minutes()
	}
	return sign * (hours*hour + east)
}

// span is a length of time, or a moment as the time since 1970. The range of dates
// does not fit 64 bits of microseconds.
type span struct{ days, micros int64 }

var infinities = map[string]span{"infinity": {days: math.MaxInt64}, "-infinity": {days: math.MinInt64}}

// normal has micros within one day.
func (s span) normal() span {
	s = span{s.days + s.micros/day, s.micros % day}
	if s.micros < 0 {
		return span{s.days - 1, s.micros + day}
	}
	return s
}

func (s span) key() string {
	s = s.normal()
	return ordinal(s.days, s.micros)
}

// readMoment reads text as Postgres does in UTC: a timestamp ignores a zone, and a date also a time.
func readMoment(text string, rule Rule) (span, bool) {
	s := scan(text)
	if !s.atDigit() {
		moment, is := infinities[strings.ToLower(s.rest)]
		return moment, is
	}
	year, _ := s.number(4, 7)
	s.check(year > 0 && s.skip("-"))
	month := time.Month(s.upTo(12))
	s.check(s.skip("-"))
	dayOfMonth := int(s.upTo(31))
	var beforeChrist bool
	if s.rest, beforeChrist = strings.CutSuffix(s.rest, " BC"); beforeChrist {
		year = 1 - year
	}
	var clock int64
	if (s.skip("T") || s.skip(" ")) && s.atDigit() {
		clock = s.clock()
	} else {
		// After a date alone, Postgres may take a minus for a part of the date.
		s.check(!strings.HasPrefix(s.rest, "-"))
	}
	east := s.zone()
	midnight := time.Date(int(year), month, dayOfMonth, 0, 0, 0, 0, time.UTC)
	s.check(midnight.Month() == month && midnight.Day() == dayOfMonth)
	moment := span{days: midnight.Unix() / (day / second)}
	switch rule {
	case timestampRule:
		moment.micros = clock
	case timestampTZRule:
		moment.micros = clock - east
	}
	return moment.normal(), s.done()
}

func momentKey(rule Rule) func(string) (string, bool) {
	return func(text string) (string, bool) {
		moment, valid := readMoment(text, rule)
		return moment.key(), valid
	}
}

// printMoment gives text that readMoment takes as to_jsonb prints it.
func printMoment(text string, rule Rule) string {
	moment, valid := readMoment(text, rule)
	if !valid || moment.days == math.MaxInt64 || moment.days == math.MinInt64 {
		return strings.ToLower(strings.TrimSpace(text))
	}
	at := time.Unix(moment.days*(day/second), moment.micros*1000).UTC()
	year, era := at.Year(), ""
	if year <= 0 {
		year, era = 1-year, " BC"
	}
	layout := "-01-02"
	if rule != dateRule {
		layout += "T15:04:05.999999"
	}
	if rule == timestampTZRule {
		layout += "-07:00"
	}
	return fmt.Sprintf("%04d%s%s", year, at.Format(layout), era)
}

func timeKey(text string) (string, bool) {
	s := scan(text)
	clock := s.clock()
	s.zone()
	return ordinal(clock), s.done()
}

// timeTZKey tells equal moments apart by their zones, as Postgres does.
func timeTZKey(text string) (string, bool) {
	s := scan(text)
	clock := s.clock()
	east := s.zone()
	return ordinal(clock-east, -east), s.done()
}

// intervalUnits are as long as Postgres takes them to be when it compares.
var intervalUnits = func() map[string]int64 {
	units := map[string]int64{}
	for names, length := range map[string]int64{
		"microsecond microseconds us": 1, "millisecond milliseconds ms": 1000, "second seconds sec secs s": second,
		"minute minutes min mins m": minute, "hour hours hr hrs h": hour, "day days d": day, "week weeks w": 7 * day,
		"month months mon mons": 30 * day, "year years yr yrs y": 360 * day,
	} {
		for name := range strings.FieldsSeq(names) {
			units[name] = length
		}
	}
	return units
}()

var (
	intervalPart = regexp.MustCompile(`^([+-]?\d{1,12}(?:\.\d{1,9})?) ?([a-z]+) *`)
	isoInterval  = regexp.MustCompile(`^P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?$`)
)

// spellOut gives an interval in ISO 8601's notation in words, and any other as it is.
func spellOut(text string) string {
	parts := isoInterval.FindStringSubmatch(text)
	if parts == nil {
		return text
	}
	var words string
	for i, unit := range []string{"y", "mon", "w", "d", "h", "m", "s"} {
		if parts[i+1] != "" {
			words += parts[i+1] + unit + " "
		}
	}
	return words
}

func intervalKey(text string) (string, bool) {
	s := scan(strings.ToLower(spellOut(text)))
	if length, is := infinities[s.rest]; is {
		return length.key(), true
	}
	var ago bool
	s.rest, ago = strings.CutSuffix(s.rest, " ago")
	s.check(s.rest != "")
	var total span
	add := func(part span) { total = span{total.days + part.days, total.micros + part.micros}.normal() }
	for s.rest != "" && !s.broken {
		if part := intervalPart.FindStringSubmatch(s.rest); part != nil {
			s.rest = s.rest[len(part[0]):]
			add(s.units(part[1], intervalUnits[part[2]]))
		} else {
			add(s.hours())
			s.check(s.rest == "")
		}
	}
	if ago {
		total = span{-total.days, -total.micros}
	}
	return total.key(), s.done()
}

// units refuses the amounts that Postgres would round.
func (s *scanner) units(amount string, unit int64) span {
	count, _ := new(big.Rat).SetString(amount) // intervalPart has found it to be a number.
	if unit == intervalUnits["year"] {
		s.check(new(big.Rat).Mul(count, big.NewRat(12, 1)).IsInt())
	}
	length := count.Mul(count, big.NewRat(unit, 1))
	s.check(unit != 0 && length.IsInt())
	days, micros := new(big.Int).DivMod(length.Num(), big.NewInt(day), new(big.Int))
	return span{days.Int64(), micros.Int64()}
}

// hours reads the part of an interval that is written as a clock's time.
func (s *scanner) hours() span {
	sign := int64(1)
	if !s.skip("+") && s.skip("-") {
		sign = -1
	}
	hours, _ := s.number(1, 10)
	return span{sign * (hours / 24), sign * (hours%24*hour + s.minutes())}
}
