package model

import (
	"bytes"
	"encoding/json"
	"time"
)

// SameJSON compares values as the log would hold them.
func SameJSON(a, b any) bool {
	first, errFirst := json.Marshal(a)
	second, errSecond := json.Marshal(b)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}

// Seconds is a duration as JSON output has it: not negative, and to the millisecond.
func Seconds(d time.Duration) float64 { return max(0, d).Round(time.Millisecond).Seconds() }
