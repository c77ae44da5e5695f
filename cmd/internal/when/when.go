// Package when reads times as people type them, and refuses those that could mean two things.
package when

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/araddon/dateparse"

	"github.com/troupemq/troupe/cluster/config"
)

// Examples shows the forms that Parse takes.
const Examples = `"2024-03-01 14:30", 2024-03-01T14:30:00Z, 14:30, "yesterday 9:00", "15m ago" or @1709303400`

const maxLength = 100

var (
	unixTime   = regexp.MustCompile(`^@(?:(\d{1,11})s?|(\d{1,14})ms)$`)
	number     = regexp.MustCompile(`^@?\d+(\.\d+)?$`)
	spelled    = regexp.MustCompile(`(\d) ?(s|m|h|d)(?:ec|econd|in|inute|our|r|ay)s?\b`)
	article    = regexp.MustCompile(`^an? `)
	weeks      = regexp.MustCompile(`^(\d{1,4}) ?w(?:eeks?)?$`)
	dateOutput = regexp.MustCompile(`^([a-z]{3}) ([a-z]{3} \d\d?) (\d\d:\d\d:\d\d(?: [ap]m)? \S+) (\d{4})$`)
	namedDay   = regexp.MustCompile(`^(?:(today|yesterday)(?: |$))?(\d\d?(?::\d\d| ?[ap]m).*)?$`)
	dayOrder   = regexp.MustCompile(`(^| )\d{1,2}[./-]\d{1,2}([./-]| |$)`)
	rocketMQ   = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)#(\d\d:\d\d:\d\d):(\d{3})$`)
	fullYear   = regexp.MustCompile(`(^|[ ,-/])(19|2\d)\d\d\b`)
	timeOfDay  = regexp.MustCompile(`^(.*?),?[ t](\d\d?:[\d:.,]+(?: ?[ap]m)?|\d\d? ?[ap]m)$`)
	digits     = regexp.MustCompile(`\d+`)
	word       = regexp.MustCompile(`[a-z]+`)
	knownWord  = regexp.MustCompile(`^(t|am|pm|st|nd|rd|th|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*)$`)
	// zone follows a time of day.
	zone = regexp.MustCompile(`^(.*\d:\d\d(?:[.,]\d+)?(?: ?[ap]m)?) ?(?:z|utc|gmt|(?:utc|gmt)?([+-])(\d\d?):?([0-5]\d)?(?: [a-z]+)?)$`)
)

// Parse reads a time. One without a zone is in now's, and a span such as "15m" counts back from now.
func Parse(text string, now time.Time) (time.Time, error) {
	if len(text) > maxLength {
		return time.Time{}, fmt.Errorf("a time has at most %d bytes", maxLength)
	}
	if err := config.CheckUnits(text); err != nil {
		return time.Time{}, err
	}
	text = strings.Replace(strings.ToLower(strings.Join(strings.Fields(text), " ")), " at ", " ", 1)
	text = dateOutput.ReplaceAllString(text, "$2 $4 $3")
	if match := unixTime.FindStringSubmatch(text); match != nil {
		seconds, _ := strconv.ParseInt(match[1], 10, 64)
		ms, _ := strconv.ParseInt(match[2], 10, 64)
		return time.UnixMilli(seconds*1000 + ms), nil
	}
	switch ago, err := span(text); {
	case text == "now":
		return now, nil
	case number.MatchString(text):
		return time.Time{}, errors.New("a bare number is ambiguous: it could be seconds, milliseconds or a date; write @1709303400 for Unix seconds, or @1709303400000ms")
	case err == nil && ago > 20*365*24*time.Hour:
		return time.Time{}, errors.New("it is ambiguous: so long a span looks like a Unix time, which needs an @ before it")
	case err == nil:
		return now.Add(-ago), nil
	case strings.HasSuffix(text, " ago"):
		return time.Time{}, errors.New(`a span is in seconds, minutes and hours, or else in whole days or weeks, as in "1h30m ago" or "60 days ago"`)
	}
	if match := namedDay.FindStringSubmatch(text); match != nil && text != "" {
		day := now
		if match[1] == "yesterday" {
			day = now.AddDate(0, 0, -1)
		}
		text = strings.TrimSpace(day.Format(time.DateOnly) + " " + match[2])
	}
	return calendarTime(rocketMQ.ReplaceAllString(text, "$1 $2.$3"), now.Location())
}

func span(text string) (time.Duration, error) {
	text = article.ReplaceAllString(strings.TrimPrefix(strings.TrimSuffix(text, " ago"), "-"), "1 ")
	if match := weeks.FindStringSubmatch(text); match != nil {
		count, _ := strconv.Atoi(match[1])
		text = fmt.Sprintf("%dd", 7*count)
	}
	text = spelled.ReplaceAllString(text, "$1$2")
	return config.ParseDuration(strings.ReplaceAll(text, " ", ""))
}

// calendarTime leaves only the date to dateparse, which takes an unknown zone for UTC, and "2pm" for a day.
func calendarTime(text string, local *time.Location) (time.Time, error) {
	if match := zone.FindStringSubmatch(text); match != nil {
		hours, _ := strconv.Atoi(match[2] + match[3])
		minutes, _ := strconv.Atoi(match[2] + match[4])
		if hours < -14 || hours > 14 {
			return time.Time{}, errors.New("no zone is that far from UTC")
		}
		text, local = match[1], time.FixedZone("", hours*3600+minutes*60)
	}
	for _, name := range word.FindAllString(text, -1) {
		if !knownWord.MatchString(name) {
			return time.Time{}, fmt.Errorf("%q is unknown or ambiguous; give a zone as UTC or as an offset such as +02:00, and a time like %s", name, Examples)
		}
	}
	if dayOrder.MatchString(text) {
		return time.Time{}, errors.New("it is ambiguous: the day or the month could come first; write the year first, as in 2024-03-01")
	}
	date, clock := text, "0:00"
	if match := timeOfDay.FindStringSubmatch(text); match != nil {
		date, clock = match[1], strings.ReplaceAll(match[2], " ", "")
	}
	day, err := dateparse.ParseStrict(word.ReplaceAllStringFunc(date, asPrinted))
	sinceMidnight, readable := clockTime(clock)
	switch {
	case err != nil || !readable || day.Location() != time.UTC || len(digits.FindAllString(date, -1)) > 3 || strings.Contains(date, ":"):
		return time.Time{}, fmt.Errorf("expected a time like %s", Examples)
	case !fullYear.MatchString(date) || day.Year() < 1970:
		return time.Time{}, errors.New("it is ambiguous without a year of four digits, from 1970 on")
	}
	return onWallClock(day.Add(sinceMidnight), local)
}

func clockTime(text string) (sinceMidnight time.Duration, readable bool) {
	for _, layout := range []string{"15:04", "15:04:05", "3pm", "3:04pm", "3:04:05pm"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at.Sub(at.Truncate(24 * time.Hour)), true
		}
	}
	return 0, false
}

// asPrinted gives a word the case and length that the library expects.
func asPrinted(word string) string {
	if len(word) <= 2 {
		return strings.ToUpper(word)
	}
	return strings.ToUpper(word[:1]) + word[1:3]
}

// onWallClock returns the one instant at which a zone's clocks show what UTC's do at wall.
func onWallClock(wall time.Time, local *time.Location) (time.Time, error) {
	var instants []time.Time
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(near).In(local).Zone()
		instant := wall.Add(-time.Duration(offset) * time.Second).In(local)
		if _, actual := instant.Zone(); actual == offset {
			instants = append(instants, instant)
		}
	}
	switch {
	case len(instants) == 0:
		return time.Time{}, errors.New("the clocks skipped that time when daylight saving began")
	case !instants[0].Equal(instants[len(instants)-1]):
		return time.Time{}, fmt.Errorf("it is ambiguous: the clocks showed that time twice when daylight saving ended; write %s or %s",
			instants[0].Format(time.RFC3339), instants[1].Format(time.RFC3339))
	}
	return instants[0], nil
}
