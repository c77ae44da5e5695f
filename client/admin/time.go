package admin

import (
	"encoding/json"
	"time"
)

// Elapsed is a duration that JSON holds as a number of seconds.
type Elapsed struct{ time.Duration }

// MarshalJSON implements json.Marshaler.
func (e Elapsed) MarshalJSON() ([]byte, error) { return json.Marshal(float64(e.Milliseconds()) / 1000) }

// UnmarshalJSON implements json.Unmarshaler.
func (e *Elapsed) UnmarshalJSON(text []byte) error {
	var seconds float64
	err := json.Unmarshal(text, &seconds)
	e.Duration = time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
	return err
}

func elapsedMs(ms int64) Elapsed { return Elapsed{time.Duration(max(ms, 0)) * time.Millisecond} }

// timeAtMs maps the wire's "no time" to Go's.
func timeAtMs(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
