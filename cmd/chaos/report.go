package chaos

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"os"
	"time"

	"github.com/troupemq/troupe/cmd/internal/show"
)

//go:embed report.html
var reportTemplate string

type reportedRun struct {
	*Result
	Chart chart
}

// writeReport writes one page, with no script and nothing to fetch, for all of an experiment's runs.
func writeReport(results []*Result) error {
	page, err := template.New("").Funcs(template.FuncMap{
		"duration": show.Duration,
		"seconds":  func(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) },
		"lasted":   func(o Outcome) time.Duration { return o.End - o.Begin },
		"share":    func(part, whole time.Duration) int { return int(100 * part / max(whole, 1)) },
		"mib":      func(bytes uint64) uint64 { return bytes >> 20 },
		"count":    count,
		"family":   familyOf,
	}).Parse(reportTemplate)
	if err != nil {
		return err
	}
	data := struct {
		Experiment
		Seed    uint64
		Verdict string
		Held    bool
		Runs    []reportedRun
	}{Experiment: results[0].plan, Seed: results[0].Seed, Verdict: Verdict(results...), Held: true}
	for _, result := range results {
		data.Held, data.Runs = data.Held && result.Held, append(data.Runs, reportedRun{result, newChart(result)})
	}
	var out bytes.Buffer
	if err := page.Execute(&out, data); err != nil {
		return err
	}
	return os.WriteFile(results[0].Report, out.Bytes(), 0o600)
}
