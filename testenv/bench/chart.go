package main

import (
	"fmt"
	"html"
	"strings"
)

// bar is a speed, as a share of a baseline's.
type bar struct {
	label, baseline string
	share, goal     float64
}

// drawChart gives an SVG with the bars grouped by baseline.
func drawChart(figures []figure) []byte {
	const left, unit, line = 250, 400.0, 24
	var body strings.Builder
	y := 0
	for _, baseline := range []string{ofRawBulk, ofRecvLogical} {
		y += line + 8
		fmt.Fprintf(&body, `<text x="10" y="%d" font-weight="bold">Speed as a share of %s</text>`+"\n", y-6, baseline)
		top := y
		for _, f := range figures {
			b := f.bar
			if b == nil || b.baseline != baseline {
				continue
			}
			colour := "#2b6cb0"
			if strings.Contains(b.label, " by ") {
				colour = "#a0aec0" // another tool
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+16, html.EscapeString(b.label))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.0f" height="16" fill="%s"/>`, left, y+4, unit*b.share, colour)
			fmt.Fprintf(&body, `<text x="%.0f" y="%d">%.2f</text>`, left+unit*max(b.share, b.goal)+6, y+16, b.share)
			if b.goal != noGoal {
				fmt.Fprintf(&body, `<path d="M%.0f %dv22" stroke="#dd6b20" stroke-width="2"/>`, left+unit*b.goal, y+1)
			}
			body.WriteString("\n")
			y += line
		}
		fmt.Fprintf(&body, `<path d="M%.0f %dV%d" stroke="#718096" stroke-dasharray="3"/>`+"\n", left+unit, top, y)
	}
	y += line
	fmt.Fprintf(&body, `<text x="%d" y="%d" fill="#4a5568">Dashed: the baseline. Orange: the goal.</text>`+"\n", left, y)
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="800" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, y+12, &body)
}
