//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
)

// The sizes of the chart, in pixels.
const (
	panelWidth  = 300
	panelHeight = 170
	plotLeft    = 50
	plotTop     = 32
	plotWidth   = 230
	plotHeight  = 105
)

// draw returns an SVG with a panel for each series, three panels to a row.
func draw(figures []*series, minutes int) []byte {
	const columns = 3
	rows := (len(figures) + columns - 1) / columns
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" `+
		`font-family="sans-serif" font-size="12" fill="#333">`+"\n", columns*panelWidth, rows*panelHeight)
	svg = append(svg, `<rect width="100%" height="100%" fill="#fff"/>`+"\n"...)
	for i, f := range figures {
		// The vertical axis ends at the highest sample, rounded up to one significant digit.
		step := math.Pow(10, math.Floor(math.Log10(slices.Max(f.samples))))
		ceiling := math.Ceil(slices.Max(f.samples)/step) * step
		svg = fmt.Appendf(svg, `<g transform="translate(%d %d)"><text y="-12" font-weight="bold">%s</text>`+"\n",
			i%columns*panelWidth+plotLeft, i/columns*panelHeight+plotTop, f.name)
		svg = fmt.Appendf(svg, `<path d="M0 0V%d H%d" fill="none" stroke="#999"/>`, plotHeight, plotWidth)
		svg = fmt.Appendf(svg, `<g text-anchor="end"><text x="-5" y="9">%.4g</text>`, ceiling)
		svg = fmt.Appendf(svg, `<text x="-5" y="%d">0</text>`, plotHeight)
		svg = fmt.Appendf(svg, `<text x="%d" y="%d">%d min</text></g>`+"\n", plotWidth, plotHeight+16, minutes)
		svg = append(svg, `<polyline fill="none" stroke="#1f6fb2" stroke-width="1.3" points="`...)
		for at, sample := range f.samples {
			x := plotWidth * float64(at+1) / float64(len(f.samples))
			svg = fmt.Appendf(svg, "%.1f,%.1f ", x, plotHeight*(1-sample/ceiling))
		}
		svg = append(svg, "\"/></g>\n"...)
	}
	return append(svg, "</svg>\n"...)
}
