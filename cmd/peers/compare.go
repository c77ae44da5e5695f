package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/troupemq/troupe/cmd/internal/show"
)

// figure is one measured number. Its name includes its unit.
type figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
}

const (
	perSecond  = "messages/s"
	privateMiB = "private MiB"
	readyMs    = "ready ms"
)

func mib(name string, bytes uint64) figure       { return figure{name, float64(bytes) / (1 << 20)} }
func millis(name string, d time.Duration) figure { return figure{name, d.Seconds() * 1e3} }

// side is one of the things compared. Every side of a comparison measures the same figures.
type side struct {
	Name    string     `json:"name"`
	Samples [][]figure `json:"samples"`
	measure func(context.Context) ([]figure, error)
}

func (s *side) values(name string) (values []float64) {
	for _, sample := range s.Samples {
		values = append(values, sample[slices.IndexFunc(sample, func(f figure) bool { return f.Name == name })].Value)
	}
	return values
}

// goal is a figure of one side, by default the first, or its ratio to that of another. It may have a bound.
type goal struct {
	figure         string
	of, against    *side
	atLeast, under float64
}

// outcome is a goal's median, with the extremes of the repeats. A ratio is taken within each repeat.
type outcome struct {
	Name string `json:"name"`
	spread
	Target string `json:"target,omitempty"`
	Met    *bool  `json:"met,omitempty"`
}

func (g goal) outcome(first *side) outcome {
	of := cmp.Or(g.of, first)
	o, values := outcome{Name: g.figure}, of.values(g.figure)
	if g.against != nil {
		o.Name = fmt.Sprintf("%s, %s ÷ %s", g.figure, of.Name, g.against.Name)
		for i, other := range g.against.values(g.figure) {
			values[i] /= other
		}
	}
	o.spread = spreadOf(values)
	if g.atLeast > 0 {
		o.Target, o.Met = "at least "+number(g.atLeast), new(o.Median >= g.atLeast)
	} else if g.under > 0 {
		o.Target, o.Met = "under "+number(g.under), new(o.Median < g.under)
	}
	return o
}

type spread struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

func spreadOf(values []float64) spread {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return spread{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1]}
}

func (s spread) String() string {
	if s.Min == s.Max {
		return number(s.Median)
	}
	return fmt.Sprintf("%s (%s-%s)", number(s.Median), number(s.Min), number(s.Max))
}

// number keeps three significant digits.
func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	if math.Abs(rounded) >= 1000 {
		return humanize.Comma(int64(rounded))
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

type comparison struct {
	Title    string    `json:"title"`
	Sides    []*side   `json:"sides"`
	Outcomes []outcome `json:"outcomes"`
}

// compare measures the sides in turn, starting each repeat with another one, and prints the result.
func (l *lab) compare(ctx context.Context, title string, repeats int, sides []*side, goals ...goal) error {
	for repeat := range repeats {
		for turn := range sides {
			s := sides[(repeat+turn)%len(sides)]
			sample, err := s.measure(ctx)
			if err != nil {
				return fmt.Errorf("%s: %s: %w", title, s.Name, err)
			}
			s.Samples = append(s.Samples, sample)
		}
	}
	c := comparison{Title: title, Sides: sides}
	for _, g := range goals {
		c.Outcomes = append(c.Outcomes, g.outcome(sides[0]))
	}
	if l.json {
		return show.JSON(l.out, false).Encode(c)
	}
	table := show.NewTable(l.out)
	c.rows(table)
	return table.Flush()
}

func (c comparison) rows(table show.Table) {
	table.Row(c.Title)
	headings := []any{""}
	for _, f := range c.Sides[0].Samples[0] {
		headings = append(headings, f.Name)
	}
	table.Row(headings...)
	for _, s := range c.Sides {
		cells := []any{"  " + s.Name}
		for _, f := range s.Samples[0] {
			cells = append(cells, spreadOf(s.values(f.Name)))
		}
		table.Row(cells...)
	}
	for _, o := range c.Outcomes {
		line := fmt.Sprintf("  => %s: %v", o.Name, o.spread)
		if o.Met != nil {
			line += fmt.Sprintf("; target %s: %s", o.Target, map[bool]string{true: "met", false: "MISSED"}[*o.Met])
		}
		table.Row(line)
	}
	table.Row()
}
