package web

import (
	"cmp"
	"fmt"
	"slices"
)

// chart has a bar for each version, the oldest on the left. Positions are percentages, so that it fits
// any width with its text unscaled.
type chart struct {
	Bars           []bar
	Ticks          []tick
	Legend         []badge
	Oldest, Newest timelineRow
}

type bar struct {
	timelineRow
	X, Y, Width, Height string
}

type tick struct {
	Y     string
	Value int
}

const (
	// minSlots keeps the bars of a short history from being very wide.
	minSlots = 12
	maxTicks = 4
	// minHeight leaves something to point at for a version with no instances, or no count.
	minHeight = 0.02
)

func percent(fraction float64) string { return fmt.Sprintf("%.2f%%", 100*fraction) }

func newChart(newestFirst []timelineRow) (c chart) {
	if len(newestFirst) == 0 {
		return c
	}
	c.Newest, c.Oldest = newestFirst[0], newestFirst[len(newestFirst)-1]
	most := 1
	for _, row := range newestFirst {
		most = max(most, row.Render.Resources)
	}
	step := tickStep(most)
	top := (most + step - 1) / step * step
	for value := 0; value <= top; value += step {
		c.Ticks = append(c.Ticks, tick{percent(1 - float64(value)/float64(top)), value})
	}
	slot := 1 / float64(len(newestFirst))
	barWidth := 0.76 * min(slot, 1.0/minSlots)
	for n, row := range slices.Backward(newestFirst) {
		height := max(float64(row.Render.Resources)/float64(top), minHeight)
		c.Bars = append(c.Bars, bar{row, percent(1 - (float64(n)+0.5)*slot - barWidth/2), percent(1 - height), percent(barWidth), percent(height)})
		if key := renderBadge(row.Render); !slices.Contains(c.Legend, key) {
			c.Legend = append(c.Legend, key)
		}
	}
	return c
}

// tickStep returns the least of 1, 2, 5, 10, 20 and so on that reaches a value in maxTicks steps.
func tickStep(value int) int {
	for power := 1; ; power *= 10 {
		for _, digit := range []int{1, 2, 5} {
			if digit*power*maxTicks >= value {
				return digit * power
			}
		}
	}
}

// measure is a row of a chart of horizontal bars.
type measure struct {
	Label, Path string
	Count       int
	// Note follows the count.
	Note  string
	Width string
}

func largestFirst(rows []measure) []measure {
	slices.SortFunc(rows, func(a, b measure) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Label, b.Label)) })
	return rows
}

// scaled gives the largest count the full width.
func scaled(rows []measure) []measure {
	most := 1
	for _, row := range rows {
		most = max(most, row.Count)
	}
	return scaledTo(most, rows)
}

func scaledTo(most int, rows []measure) []measure {
	for n, row := range rows {
		rows[n].Width = percent(max(float64(row.Count)/float64(most), 0.005))
	}
	return rows
}
