//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
)

// draw returns an SVG with a panel for each series, three to a row.
func draw(figures []*series, minutes int) []byte {
	const columns, width, height, left, top, plotWidth, plotHeight = 3, 300, 170, 50, 32, 230, 105
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#333">`+"\n"+
		`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n", columns*width, (len(figures)+columns-1)/columns*height)
	for i, f := range figures {
		step := math.Pow(10, math.Floor(math.Log10(slices.Max(f.samples))))
		ceiling := math.Ceil(slices.Max(f.samples)/step) * step
		svg = fmt.Appendf(svg, `<g transform="translate(%d %d)"><text y="-12" font-weight="bold">%s</text>`+"\n",
			i%columns*width+left, i/columns*height+top, f.name)
		svg = fmt.Appendf(svg, `<path d="M0 0V%d H%d" fill="none" stroke="#999"/><g text-anchor="end"><text x="-5" y="9">%.4g</text>`+
			`<text x="-5" y="%[1]d">0</text><text x="%[2]d" y="%[4]d">%[5]d min</text></g>`+"\n", plotHeight, plotWidth, ceiling, plotHeight+16, minutes)
		svg = append(svg, `<polyline fill="none" stroke="#1f6fb2" stroke-width="1.3" points="`...)
		for at, sample := range f.samples {
			svg = fmt.Appendf(svg, "%.1f,%.1f ", plotWidth*float64(at+1)/float64(len(f.samples)), plotHeight*(1-sample/ceiling))
		}
		svg = append(svg, "\"/></g>\n"...)
	}
	return append(svg, "</svg>\n"...)
}
