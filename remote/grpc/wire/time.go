package wire

import "time"

// maxSeconds is some centuries, beyond every limit and short of an overflow.
const maxSeconds = 1 << 33

// SetMs takes milliseconds since 1970.
func (t *Timestamp) SetMs(ms int64) {
	at := time.UnixMilli(ms)
	t.Seconds, t.Nanos = at.Unix(), int32(at.Nanosecond())
}

// Ms returns milliseconds since 1970.
func (t *Timestamp) Ms() int64 { return milliseconds(t.GetSeconds(), t.GetNanos()) }

// DurationOf converts a duration.
func DurationOf(d time.Duration) *Duration {
	return &Duration{Seconds: int64(d / time.Second), Nanos: int32(d % time.Second)}
}

// Ms returns whole milliseconds.
func (d *Duration) Ms() int64 { return milliseconds(d.GetSeconds(), d.GetNanos()) }

func milliseconds(seconds int64, nanos int32) int64 {
	return min(max(seconds, -maxSeconds), maxSeconds)*1000 + int64(nanos)/1e6
}
