package cli

import (
	"time"

	"github.com/troupemq/troupe/cluster/config"
)

func checkRange(flag string, value, least, most int) error {
	if value < least || value > most {
		return misuse("--%s is %d; it must be from %d to %d", flag, value, least, most)
	}
	return nil
}

// span is a flag for a time above zero, which unlike pflag's may be given in days. It is zero until set.
type span time.Duration

func (s *span) Type() string { return "DURATION" }

func (s *span) String() string {
	if *s == 0 {
		return ""
	}
	return time.Duration(*s).String()
}

func (s *span) Set(text string) error {
	d, err := config.ParseDuration(text)
	*s = span(d)
	return err
}
