package when

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func inNewYork(t testing.TB) time.Time {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	return time.Date(2024, time.December, 10, 12, 0, 0, 0, zone)
}

func TestTimesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"now":                                 "2024-12-10T17:00:00Z",
		"15m ago":                             "2024-12-10T16:45:00Z",
		"-1h30m":                              "2024-12-10T15:30:00Z",
		"  2 Hours  ago\r\n":                  "2024-12-10T15:00:00Z",
		"1 hour 5 minutes ago":                "2024-12-10T15:55:00Z",
		"3 days ago":                          "2024-12-07T17:00:00Z",
		"an hour ago":                         "2024-12-10T16:00:00Z",
		"a week ago":                          "2024-12-03T17:00:00Z",
		"2w":                                  "2024-11-26T17:00:00Z",
		"yesterday at 3PM":                    "2024-12-09T20:00:00Z",
		"Mon Jul  1 14:30:00 UTC 2024":        "2024-07-01T14:30:00Z",
		"Mon Jul  1 02:30:00 PM +08 2024":     "2024-07-01T06:30:00Z",
		"1 MAR 2024":                          "2024-03-01T05:00:00Z",
		"9:05":                                "2024-12-10T14:05:00Z",
		"09:05:07 UTC":                        "2024-12-10T09:05:07Z",
		"2024-07-01 2pm":                      "2024-07-01T18:00:00Z",
		"yesterday 12 am":                     "2024-12-09T05:00:00Z",
		"today":                               "2024-12-10T05:00:00Z",
		"Yesterday 23:30":                     "2024-12-10T04:30:00Z",
		"2024-07-01":                          "2024-07-01T04:00:00Z",
		"2024/07/01 14:30":                    "2024-07-01T18:30:00Z",
		"2024-07-01 2:30 pm":                  "2024-07-01T18:30:00Z",
		"2024-07-01T14:30":                    "2024-07-01T18:30:00Z",
		"2024-07-01t14:30:00.25z":             "2024-07-01T14:30:00.25Z",
		"2024-07-01 14:30:00,250":             "2024-07-01T18:30:00.25Z",
		"2024-07-01T14:30:00+05:30":           "2024-07-01T09:00:00Z",
		"2024-07-01 14:30 -0330":              "2024-07-01T18:00:00Z",
		"2024-07-01 14:30 GMT+8":              "2024-07-01T06:30:00Z",
		"2024-07-01 14:30:00 +0200 CEST":      "2024-07-01T12:30:00Z",
		"2024-07-01#14:30:00:123":             "2024-07-01T18:30:00.123Z",
		"1 July 2024 14:30":                   "2024-07-01T18:30:00Z",
		"jul 1, 2024":                         "2024-07-01T04:00:00Z",
		"Mon, 01 Jul 2024 14:30:00 GMT":       "2024-07-01T14:30:00Z",
		"2024-11-03T01:30:00-05:00":           "2024-11-03T06:30:00Z",
		"2024-11-03 02:30":                    "2024-11-03T07:30:00Z",
		"@1709303400":                         "2024-03-01T14:30:00Z",
		"@1709303400123ms":                    "2024-03-01T14:30:00.123Z",
		"2024-03-01T14:30:00.123456789+00:00": "2024-03-01T14:30:00.123456789Z",
	} {
		if got, err := Parse(text, inNewYork(t)); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q is %v, %v; want %s", text, got.UTC(), err, want)
		}
	}
}

func TestAmbiguousTimesAreRefusedWithTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"01/02/2024":                   "day or the month",
		"1.2.2024 10:00":               "day or the month",
		"01-02-24":                     "day or the month",
		"1709303400":                   "milliseconds",
		"1709303400000":                "milliseconds",
		"@1709303400000":               "milliseconds",
		"20240301":                     "bare number",
		"1709303400s":                  "needs an @",
		"2024-11-03 01:30":             "2024-11-03T01:30:00-04:00 or 2024-11-03T01:30:00-05:00",
		"2024-03-10 02:30":             "skipped",
		"2024-07-01 14:30 CST":         `"cst"`,
		"2024-07-01 14:30 +99":         "that far",
		"1M":                           "m for minutes",
		"6 M ago":                      "m for minutes",
		"2 months ago":                 "days or weeks",
		"Mon Jul  1 14:30:00 CST 2024": `"cst"`,
		"1 Jul 24":                     "four digits",
		"2024-02-30":                   "expected a time",
		"2024-07-01-05":                "expected a time",
		"2024-07-01 14":                "expected a time",
		"2024-07-01 2pm 3pm":           "expected a time",
		"25:00":                        "expected a time",
		"":                             "expected a time",
		"last tuesday":                 `"last"`,
		strings.Repeat("9", 200):       "at most",
	} {
		if got, err := Parse(text, inNewYork(t)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q is %v, %v; want an error with %q", text, got, err, cause)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"2024-07-01 14:30:00 +0200 CEST", "yesterday 9:00", "Mon, 01 Jul 2024 14:30:00 GMT", "jul 1st, 2024 2:30 pm", "15m ago"} {
		f.Add(seed)
	}
	now := inNewYork(f)
	f.Fuzz(func(t *testing.T, text string) {
		at, err := Parse(text, now)
		if err != nil || at.Year() > 2999 || at.Year() < 1971 {
			return
		}
		if again, err := Parse(at.UTC().Format(time.RFC3339Nano), now); err != nil || !again.Equal(at) {
			t.Errorf("%q is %v, which reads back as %v, %v", text, at, again, err)
		}
	})
}
