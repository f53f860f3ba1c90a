package expression

import (
	"encoding/hex"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// notation reads the values of one type: all that Postgres prints, and those of its
// other spellings that no setting changes.
type notation struct {
	example string
	// key gives bytes that compare as the value does, or false if text is no value.
	key func(text string) (string, bool)
}

const (
	dateRule        Rule = "date"
	timestampRule   Rule = "timestamp"
	timestampTZRule Rule = "timestamptz"
	inetRule        Rule = "inet"
	cidrRule        Rule = "cidr"
	bitRule         Rule = "bit"
	varbitRule      Rule = "varbit"
)

// notations are by the type's name in pg_type.
var notations = map[Rule]notation{
	dateRule:        {`"2025-05-02"`, momentKey(dateRule)},
	timestampRule:   {`"2025-05-02" or "2025-05-02 09:00:00"`, momentKey(timestampRule)},
	timestampTZRule: {`"2025-05-02", "2025-05-02 09:00" (in UTC) or "2025-05-02T09:00:00+02:00"`, momentKey(timestampTZRule)},
	"time":          {`"09:00" or "09:00:30.5"`, timeKey},
	"timetz":        {`"09:00:30+02:00"`, timeTZKey},
	"interval":      {`"90 minutes", "1 year 2 months" or "1 day 02:00:00"`, intervalKey},
	"uuid":          {`"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`, uuidKey},
	inetRule:        {`"10.0.0.1", "10.0.0.0/8" or "2001:db8::1"`, inetKey},
	cidrRule:        {`"10.0.0.0/8" or "2001:db8::/32"`, inetKey},
	"macaddr":       {`"08:00:2b:01:02:03"`, macKey(6)},
	"macaddr8":      {`"08:00:2b:01:02:03:04:05"`, macKey(8)},
	"money":         {`"1234.50"`, moneyKey},
	"bytea":         {`"\\x00ff"`, byteaKey},
	bitRule:         {`"0101"`, bitsKey},
	varbitRule:      {`"0101"`, bitsKey},
	"oid":           {`"16384"`, unsignedKey},
	"xid8":          {`"16384"`, unsignedKey},
	"pg_lsn":        {`"16/B374D848"`, lsnKey},
	"char":          {`"a"`, byteKey},
	"ltree":         {`"top.science"`, ltreeKey},
}

func hexKey(digits string, size int) (string, bool) {
	decoded, err := hex.DecodeString(digits)
	return string(decoded), err == nil && len(decoded) == size
}

func uuidKey(text string) (string, bool) {
	if strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") {
		text = text[1 : len(text)-1]
	}
	return hexKey(strings.ReplaceAll(text, "-", ""), 16)
}

var macSeparators = strings.NewReplacer(":", "", "-", "", ".", "")

func macKey(size int) func(string) (string, bool) {
	return func(text string) (string, bool) {
		digits := macSeparators.Replace(text)
		if size == 8 && len(digits) == 12 {
			digits = digits[:6] + "fffe" + digits[6:]
		}
		return hexKey(digits, size)
	}
}

// inetKey orders by family, then by the network's bits with the wider network first, then by address.
func inetKey(text string) (string, bool) {
	host, mask, masked := strings.Cut(text, "/")
	address, err := netip.ParseAddr(host)
	if err != nil || address.Zone() != "" {
		return "", false
	}
	bits := uint64(address.BitLen())
	if masked {
		if bits, err = strconv.ParseUint(mask, 10, 8); err != nil || int(bits) > address.BitLen() {
			return "", false
		}
	}
	key, octets := []byte{byte(address.BitLen())}, address.AsSlice()
	for i := range bits {
		key = append(key, 1+octets[i/8]>>(7-i%8)&1)
	}
	return string(append(append(key, 0), octets...)), true
}

var amountSyntax = regexp.MustCompile(`^(-?)\$?(\d[\d,]*)(?:\.(\d{0,10}))?$`)

func moneyKey(text string) (string, bool) {
	parts := amountSyntax.FindStringSubmatch(text)
	if parts == nil {
		return "", false
	}
	sign, whole, fraction := parts[1], strings.ReplaceAll(parts[2], ",", ""), parts[3]
	units, err := strconv.ParseInt(sign+whole, 10, 64)
	rest, _ := strconv.ParseInt(sign+fraction+strings.Repeat("0", 10-len(fraction)), 10, 64) // They are ten digits.
	return ordinal(units, rest), err == nil
}

func byteaKey(text string) (string, bool) {
	if digits, isHex := strings.CutPrefix(text, `\x`); isHex {
		return hexKey(digits, len(digits)/2)
	}
	// What other characters stand for depends on the database's encoding.
	return text, !strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || r > '~' })
}

func bitsKey(text string) (string, bool) { return text, strings.Trim(text, "01") == "" }

func unsignedKey(text string) (string, bool) {
	n, err := strconv.ParseUint(text, 10, 64)
	// Postgres reads a leading zero as octal.
	return ordinal(int64(n ^ 1<<63)), err == nil && (text == "0" || text[0] != '0')
}

func lsnKey(text string) (string, bool) {
	before, after, _ := strings.Cut(text, "/")
	high, highErr := strconv.ParseUint(before, 16, 32)
	low, lowErr := strconv.ParseUint(after, 16, 32)
	return ordinal(int64(high), int64(low)), highErr == nil && lowErr == nil
}

// byteKey reads a "char", which prints a byte beyond ASCII in octal.
func byteKey(text string) (string, bool) {
	if len(text) == 4 && text[0] == '\\' {
		n, err := strconv.ParseUint(text[1:], 8, 8)
		return string([]byte{byte(n)}), err == nil
	}
	return text, len(text) <= 1
}

func ltreeKey(text string) (string, bool) { return strings.ReplaceAll(text, ".", "\x00"), true }
