package decoder

import "bytes"

// money writes an amount as the C locale would, but with the currency's own decimals.
// Every locale prints all digits of the stored integer, so the text may be any locale's.
func (e *encoder) money(text []byte, decimals int) error {
	var room [32]byte
	digits := append(room[:0], "0000000000"...) // Postgres allows ten decimals.
	padding := len(digits)
	for _, b := range text {
		if b >= '0' && b <= '9' {
			digits = append(digits, b)
		}
	}
	if len(digits) == padding {
		return errSyntax
	}
	whole, fraction := bytes.TrimLeft(digits[:len(digits)-decimals], "0"), digits[len(digits)-decimals:]
	e.put('"')
	if bytes.ContainsAny(text, "-(\u2212") {
		e.put('-')
	}
	e.put('$')
	if len(whole) == 0 {
		e.put('0')
	}
	for i, digit := range whole {
		if i > 0 && (len(whole)-i)%3 == 0 {
			e.put(',')
		}
		e.put(digit)
	}
	if decimals > 0 {
		e.put('.')
		e.out = append(e.out, fraction...)
	}
	e.put('"')
	return nil
}
