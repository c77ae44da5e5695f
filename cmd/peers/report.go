package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

// report turns results files into Markdown tables and a chart.
func report(args []string, stdout, stderr io.Writer) error {
	flags := flag.NewFlagSet("peers report", flag.ContinueOnError)
	flags.SetOutput(stderr)
	chartFile := flags.String("chart", "", "write an SVG chart to this file")
	if flags.Parse(args) != nil || flags.NArg() == 0 {
		return fmt.Errorf("report takes results files, of which later ones replace the cells of earlier ones; %w", errUsage)
	}
	results, err := readResults(flags.Args())
	if err != nil {
		return err
	}
	if *chartFile != "" {
		if err := os.WriteFile(*chartFile, chart(results), 0o600); err != nil {
			return err
		}
	}
	_, err = io.WriteString(stdout, markdown(results))
	return err
}

// readResults returns the last result of each case and cell, the cells in the matrix's order.
func readResults(files []string) (results []result, err error) {
	for _, name := range files {
		text, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		for i, line := range slices.Collect(strings.Lines(string(text))) {
			var r result
			if err = json.Unmarshal([]byte(line), &r); err == nil && len(r.Sides) == 0 {
				err = errors.New("it is no result")
			}
			if err != nil {
				return nil, fmt.Errorf("%s, line %d: %w", name, i+1, err)
			}
			results = slices.DeleteFunc(results, func(old result) bool { return old.Cell == r.Cell && (r.Cell != "" || old.Title == r.Title) })
			results = append(results, r)
		}
	}
	matrix := cells(0)
	rank := func(r result) int { return slices.IndexFunc(matrix, func(c cell) bool { return c.name == r.Cell }) }
	slices.SortStableFunc(results, func(a, b result) int { return rank(a) - rank(b) })
	return results, nil
}

// table is Markdown. Its notes gather the cells that share a remark.
type table struct {
	strings.Builder
	notes map[string][]string
}

func (t *table) row(cells ...string) { t.WriteString("|" + strings.Join(cells, "|") + "|\n") }

func (t *table) start(heading, columns, alignment string) {
	fmt.Fprintf(t, "\n### %s\n\n%s\n%s\n", heading, columns, alignment)
}

func markdown(results []result) string {
	t := &table{notes: map[string][]string{}}
	t.WriteString(tally(results))
	for _, section := range []struct {
		heading string
		holds   func(result) bool
		write   func(string, []result)
	}{
		{"Messages a second", func(r result) bool { return r.hasPeers() && r.headline() == perSecond }, t.besidePeers},
		{"Send to arrival, p99 in ms", func(r result) bool { return r.hasPeers() && r.headline() == arrivalP99 }, t.besidePeers},
		{"Against itself", func(r result) bool { return named(r.Sides, baselineName) != nil }, t.againstItself},
		{"Costs: broker CPU in µs a message, and private memory in MiB", result.hasPeers, t.costs},
		{"Cases", func(r result) bool { return r.Cell == "" }, t.cases},
	} {
		if held := slices.DeleteFunc(slices.Clone(results), func(r result) bool { return !section.holds(r) }); len(held) > 0 {
			section.write(section.heading, held)
		}
	}
	t.WriteString("\n")
	for _, note := range slices.Sorted(maps.Keys(t.notes)) {
		fmt.Fprintf(t, "- %s: `%s`.\n", note, strings.Join(slices.Compact(slices.Sorted(slices.Values(t.notes[note]))), "`, `"))
	}
	return t.String()
}

func (r result) hasPeers() bool { return r.Cell != "" && named(r.Sides, baselineName) == nil }

func (r result) headline() string {
	if at := slices.IndexFunc(r.Sides, (*side).measured); at >= 0 {
		return r.Sides[at].Samples[0][0].Name
	}
	return perSecond
}

// outcomes returns those about memory, or the others.
func (r result) outcomes(memory bool) []outcome {
	return slices.DeleteFunc(slices.Clone(r.Outcomes), func(o outcome) bool { return (o.Figure == privateMiB) != memory })
}

func (r result) lost(memory bool) bool {
	return r.Sides[0].Failure != "" || slices.ContainsFunc(r.outcomes(memory), func(o outcome) bool { return o.Missed })
}

func tally(results []result) (text string) {
	for _, memory := range []bool{false, true} {
		judged, met := 0, 0
		for _, r := range results {
			if r.Cell != "" && (r.lost(memory) || len(r.outcomes(memory)) > 0) {
				if judged++; !r.lost(memory) {
					met++
				}
			}
		}
		text += fmt.Sprintf("%d of %d cells meet their %s targets. ", met, judged, map[bool]string{false: "speed", true: "memory"}[memory])
	}
	return text + "**Bold** marks a miss.\n"
}

func boldIf(missed bool, text string) string {
	if missed {
		return "**" + text + "**"
	}
	return text
}

func (o outcome) bound() string {
	if o.Under > 0 {
		return "< " + number(o.Under)
	}
	return "≥ " + number(o.AtLeast)
}

func (o outcome) ratio() string {
	return fmt.Sprintf("%s (%s–%s)", boldIf(o.Missed, number(o.Median)), number(o.Min), number(o.Max))
}

// value is a side's median, or else a mark with a note.
func (t *table) value(r result, name, figure string) string {
	switch s := named(r.Sides, name); {
	case s.measured():
		return number(s.median(figure))
	case s == nil:
		return ""
	case s.Failure != "":
		reason, _, _ := strings.Cut(strings.ReplaceAll(s.Failure, "`", "'"), "\n")
		note := fmt.Sprintf("%s failed with `%.120s`", name, reason)
		t.notes[note] = append(t.notes[note], r.Cell)
		return "failed"
	default:
		note := fmt.Sprintf("%s is left out, since %s", name, s.Unable)
		t.notes[note] = append(t.notes[note], r.Cell)
		return "–"
	}
}

var columnNames = []string{troupeName, rocketMQName, jetStreamName, kafkaName, floorName}

func (t *table) besidePeers(heading string, results []result) {
	t.start(heading, "|Cell|Work|"+strings.Join(columnNames, "|")+"|Ratio (range), and target|", "|---|---|--:|--:|--:|--:|--:|---|")
	for _, r := range results {
		cells := []string{boldIf(r.lost(false), "`"+r.Cell+"`"), r.Title}
		for _, name := range columnNames {
			cells = append(cells, t.value(r, name, r.headline()))
		}
		var ratios []string
		for _, o := range r.outcomes(false) {
			ratios = append(ratios, fmt.Sprintf("%s of %s, %s", o.ratio(), o.Against, o.bound()))
			for _, name := range o.Without {
				note := "Judged without " + name
				t.notes[note] = append(t.notes[note], r.Cell)
			}
		}
		t.row(append(cells, strings.Join(ratios, "; "))...)
	}
}

func (t *table) againstItself(heading string, results []result) {
	t.start(heading, "|Cell|Work|Measure|Result|Baseline|Ratio (range), and target|", "|---|---|---|--:|--:|---|")
	for _, r := range results {
		figure, ratio := r.headline(), ""
		for _, o := range r.Outcomes {
			figure, ratio = o.Figure, o.ratio()+", "+o.bound()
		}
		t.row(boldIf(r.lost(false), "`"+r.Cell+"`"), r.Title, figure, t.value(r, troupeName, figure), t.value(r, baselineName, figure), ratio)
	}
}

// costs shows the first cell of each group, and each that misses the memory target.
func (t *table) costs(heading string, results []result) {
	t.start(heading, "|Cell|"+strings.Join(columnNames, "|")+"|Memory ÷ RocketMQ's, < 0.1|", "|---|--:|--:|--:|--:|--:|---|")
	shown := map[string]bool{}
	for _, r := range results {
		group, _, _ := strings.Cut(r.Cell, "/")
		if shown[group] && !r.lost(true) {
			continue
		}
		shown[group] = true
		cells, ratio := []string{boldIf(r.lost(true), "`"+r.Cell+"`")}, ""
		for _, name := range columnNames {
			cell := t.value(r, name, brokerCPU)
			if named(r.Sides, name).measured() {
				cell += " / " + t.value(r, name, privateMiB)
			}
			cells = append(cells, cell)
		}
		for _, o := range r.outcomes(true) {
			ratio = boldIf(o.Missed, number(o.Median))
		}
		t.row(append(cells, ratio)...)
	}
}

func (t *table) cases(heading string, results []result) {
	t.start(heading, "|Case|Result|", "|---|---|")
	for _, r := range results {
		var outcomes []string
		for _, o := range r.Outcomes {
			outcomes = append(outcomes, boldIf(o.Missed, o.String()))
		}
		if r.Sides[0].Failure != "" {
			outcomes = append(outcomes, "**failed**")
		}
		t.row(r.Title, strings.Join(outcomes, "<br>"))
	}
}
