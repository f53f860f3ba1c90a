package model

import "bytes"

// Cut splits a key after its first value.
func (k Key) Cut() (first, rest Key) {
	end := 1
	switch k[0] {
	case tagText:
		end += bytes.IndexByte(k[1:], 0) + 1
	case tagPositive, tagNegative:
		// An exponent or a year comes first, and may have any byte.
		if end = 2; k[1] == 0 || k[1] == 255 {
			end += 4
		}
		var last byte
		if k[0] == tagNegative {
			last = ^last
		}
		end += bytes.IndexByte(k[end:], last) + 1
	}
	return k[:end:end], k[end:]
}
