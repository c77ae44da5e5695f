package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/troupemq/troupe/cmd/internal/jvm"
)

const (
	rocketMQVersion = "5.5.1"
	// classPathVariable tells the run in the network namespace where RocketMQ is, and that it is that run.
	classPathVariable = "TROUPE_PEERS_CLASS_PATH"
)

// rocketMQConf is the defaults, except that a busy moment delays sends instead of failing them, and that the timer
// wheel, which these cases do not use, takes no CPU.
const rocketMQConf = `brokerName=broker-a
brokerIP1=127.0.0.1
namesrvAddr=127.0.0.1:9876
flushDiskType=%s_FLUSH
brokerFastFailureEnable=false
osPageCacheBusyTimeOutMills=60000
syncFlushTimeout=60000
diskMaxUsedSpaceRatio=95
timerWheelEnable=false
`

var rocketMQNameServer = &system{
	name:  "NameServer",
	ready: regexp.MustCompile("(" + jvm.Booted + ")"),
	command: func(ctx context.Context, _ *lab, dir string, _ durability) (*exec.Cmd, error) {
		return jvm.Java(ctx, dir, "-Xmx256m", "-XX:+UseSerialGC", "-cp", os.Getenv(classPathVariable), jvm.NameServer), nil
	},
}

var rocketMQ = &system{
	name:  "RocketMQ",
	ready: regexp.MustCompile(jvm.Booted + `.* name server is (\S+)\s`),
	command: func(ctx context.Context, _ *lab, dir string, d durability) (*exec.Cmd, error) {
		conf := filepath.Join(dir, "broker.conf")
		err := os.WriteFile(conf, fmt.Appendf(nil, rocketMQConf, strings.ToUpper(string(d))), 0o600)
		// The collector is that of RocketMQ's own start script, with half its heap.
		return jvm.Java(ctx, dir, "-Xms4g", "-Xmx4g", "-XX:+AlwaysPreTouch", "-XX:+UseG1GC", "-XX:G1HeapRegionSize=16m", "-XX:G1ReservePercent=25",
			"-XX:InitiatingHeapOccupancyPercent=30", "-cp", os.Getenv(classPathVariable), jvm.Broker, "-c", conf), err
	},
}

// runIsolated resolves RocketMQ, and repeats the command line in a network of its own.
func (l *lab) runIsolated(ctx context.Context) error {
	file := filepath.Join(l.dir, "classpath")
	if err := jvm.Resolve(ctx, file, jvm.Servers(rocketMQVersion)...); err != nil {
		return err
	}
	classPath, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	// No module can be fetched in there.
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", os.DevNull, "-ldflags=-w", troupeCommand).CombinedOutput(); err != nil {
		return fmt.Errorf("build TroupeMQ (run this from cmd/peers): %w\n%s", err, output)
	}
	args := jvm.Isolated(os.Args)
	again := exec.CommandContext(ctx, args[0], args[1:]...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), classPathVariable+"="+string(classPath)), l.out, os.Stderr
	again.Cancel = func() error { return again.Process.Signal(os.Interrupt) } // So that it stops its brokers.
	return again.Run()
}
