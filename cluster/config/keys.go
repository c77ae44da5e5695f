package config

import (
	"cmp"
	_ "embed"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// The names that RocketMQ 4.9 and 5.x accept in a broker's or a name server's configuration. The last
// line has those that it ignores, but that widely copied sample files contain.
//
//go:embed rocketmq_keys.txt
var rocketMQKeyList string

var rocketMQKeys = sync.OnceValue(func() map[string]string {
	byLowerCase := map[string]string{}
	for key := range strings.FieldsSeq(rocketMQKeyList) {
		byLowerCase[strings.ToLower(key)] = key
	}
	return byLowerCase
})

func isRocketMQKey(key string) bool { return rocketMQKeys()[strings.ToLower(key)] != "" }

// find returns the setting that a key names, in any case.
func (l *loader) find(key string) (setting, bool) {
	key = cmp.Or(formerKeys[strings.ToLower(key)], key)
	at := slices.IndexFunc(l.settings, func(s setting) bool { return strings.EqualFold(s.key, key) })
	if at < 0 {
		return setting{}, false
	}
	return l.settings[at], true
}

// suggest returns a hint that names the key nearest to an unknown one, or nothing.
func (l *loader) suggest(unknown string) string {
	unknown = strings.ToLower(unknown)
	hint, nearest := "", min(4, len(unknown)/2)
	consider := func(spelling, key string) {
		if len(unknown) > len(spelling)+nearest {
			return
		}
		if distance := levenshtein.ComputeDistance(unknown, strings.ToLower(spelling)); distance < nearest {
			hint, nearest = "; did you mean "+key+"?", distance
		}
	}
	for _, s := range l.settings {
		consider(s.key, s.key)
		consider(s.flag, s.key)
	}
	for key := range strings.FieldsSeq(rocketMQKeyList) {
		consider(key, key)
	}
	return hint
}
