package plan

import (
	"slices"
	"strings"
)

// MaxReadings bounds the ways in which one id is cut into its columns.
const MaxReadings = 1000

// Readings lists the column texts that give an id. A template may have several.
func (f *IDFormat) Readings(id string) [][]string {
	if f.Literals != nil {
		if rest, ok := strings.CutPrefix(id, f.Literals[0]); ok {
			return cutTemplate(nil, nil, rest, f.Literals[1:])
		}
		return nil
	}
	id, ours := strings.CutPrefix(id, f.Tenant)
	if !ours {
		return nil
	} else if len(f.Columns) == 1 {
		return [][]string{{id}}
	}
	parts := []string{""}
	for i := 0; i < len(id); i++ {
		if id[i] == '|' {
			parts = append(parts, "")
			continue
		}
		if id[i] == '\\' && i+1 < len(id) {
			i++
		}
		parts[len(parts)-1] += id[i : i+1]
	}
	if len(parts) != len(f.Columns) {
		return nil
	}
	return [][]string{parts}
}

// cutTemplate tries each place at which the next literal could end a column.
func cutTemplate(readings [][]string, cut []string, rest string, literals []string) [][]string {
	if len(literals) == 1 {
		if text, ok := strings.CutSuffix(rest, literals[0]); ok {
			return append(readings, append(slices.Clip(cut), text))
		}
		return readings
	}
	for at := 0; at <= len(rest) && len(readings) <= MaxReadings; at++ {
		if after, ok := strings.CutPrefix(rest[at:], literals[0]); ok {
			readings = cutTemplate(readings, append(slices.Clip(cut), rest[:at]), after, literals[1:])
		}
	}
	return readings
}
