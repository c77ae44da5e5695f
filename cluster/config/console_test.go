package config

import (
	"reflect"
	"strings"
	"testing"
)

func TestTheConsolesPort(t *testing.T) {
	for file, want := range map[string]Console{
		"":                                     {Listen: "127.0.0.1:8180"},
		"bindAddress=::1\nconsolePort=9000":    {Listen: "[::1]:9000"},
		"listenPort=0":                         {Listen: "127.0.0.1:0"},
		"listenPort=0\nconsolePort=8180":       {Listen: "127.0.0.1:8180"},
		"consolePort = OFF ":                   {Listen: "127.0.0.1:8180", Off: true},
		"consoleHosts=mq.example, ops.example": {Listen: "127.0.0.1:8180", Hosts: []string{"mq.example", "ops.example"}},
	} {
		if loaded, err := load(t, file, nil); err != nil || !reflect.DeepEqual(loaded.Console, want) {
			t.Errorf("%q gave %+v, %v; want %+v", file, loaded.Console, err, want)
		}
	}
	if _, err := load(t, "consolePort=none", nil); err == nil || !strings.Contains(err.Error(), "or off") {
		t.Errorf("a bad port gave %v", err)
	}
}
