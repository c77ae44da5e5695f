package compat

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/troupemq/troupe/cmd/internal/process"
)

const springStarter = "rocketmq-spring-boot-starter:2.3.6"

// rocketmqConf keeps RocketMQ small, and from refusing sends on a busy machine.
const rocketmqConf = `brokerName=broker-a
brokerIP1=127.0.0.1
namesrvAddr=127.0.0.1:9876
mappedFileSizeCommitLog=67108864
maxIndexNum=100000
maxHashSlotNum=10000
mappedFileSizeConsumeQueue=60000
diskMaxUsedSpaceRatio=95
brokerFastFailureEnable=false
osPageCacheBusyTimeOutMills=60000
enablePropertyFilter=true
traceTopicEnable=true
recallMessageEnable=true
messageDelayLevel=1s 2s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s
transactionTimeOut=3000
transactionCheckInterval=1000
`

func resolveAll() error {
	wanted := map[string][]string{}
	for _, client := range chosenJavaClients() {
		if wanted[client] = []string{"rocketmq-client:" + client}; client == "spring" {
			wanted[client] = []string{springStarter}
		}
	}
	if original() {
		wanted["server"] = []string{"rocketmq-broker:" + *rocketmqVersion, "rocketmq-namesrv:" + *rocketmqVersion}
	}
	for name, artifacts := range wanted {
		if err := resolve(name, artifacts); err != nil {
			return err
		}
	}
	return nil
}

// resolve has Maven fetch artifacts of RocketMQ's, and leaves their class path for classPath.
func resolve(name string, artifacts []string) error {
	pom := "<project><modelVersion>4.0.0</modelVersion><groupId>compat</groupId><artifactId>compat</artifactId><version>1</version><dependencies>"
	for _, artifact := range artifacts {
		id, version, _ := strings.Cut(artifact, ":")
		pom += fmt.Sprintf("<dependency><groupId>org.apache.rocketmq</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", id, version)
	}
	path := filepath.Join(scratch, name+".xml")
	if err := os.WriteFile(path, []byte(pom+"</dependencies></project>"), 0o600); err != nil {
		return err
	}
	maven := exec.Command("mvn", "-B", "-q", "-f", path, "dependency:build-classpath", "-Dmdep.outputFile="+filepath.Join(scratch, name+".classpath"))
	maven.Env = append(os.Environ(), "MAVEN_OPTS=-XX:TieredStopAtLevel=1 "+os.Getenv("MAVEN_OPTS"))
	if output, err := maven.CombinedOutput(); err != nil {
		return fmt.Errorf("resolve %s with Maven: %w\n%s", artifacts, err, output)
	}
	return nil
}

func classPath(name string) string {
	path, _ := os.ReadFile(filepath.Join(scratch, name+".classpath")) // resolveAll has written it.
	return string(path)
}

// java keeps a JVM small, and its logs and data in the scratch folder.
func java(args ...string) *exec.Cmd {
	options := []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Duser.home=" + scratch, "-Drocketmq.home.dir=" + scratch}
	for _, opened := range []string{"java.nio", "sun.nio.ch", "jdk.internal.ref", "jdk.internal.misc"} {
		options = append(options, "--add-opens=java.base/"+opened+"=ALL-UNNAMED")
	}
	return exec.Command("java", slices.Concat(options, args)...)
}

func startRocketMQ() (stop func(), err error) {
	var running []*process.Process
	stop = func() {
		for _, server := range running {
			server.Kill()
		}
	}
	conf := filepath.Join(scratch, "broker.conf")
	if err := os.WriteFile(conf, []byte(rocketmqConf), 0o600); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	for _, args := range [][]string{{"org.apache.rocketmq.namesrv.NamesrvStartup"}, {"org.apache.rocketmq.broker.BrokerStartup", "-c", conf}} {
		command := java(append([]string{"-cp", classPath("server")}, args...)...)
		server, err := process.Start(command)
		if err == nil {
			running = append(running, server)
			if _, err = server.Stdout.AwaitMatch(ctx, regexp.MustCompile("boot success")); err != nil {
				err = fmt.Errorf("%w\n%s", err, server.Stderr)
			}
		}
		if err != nil {
			stop()
			return nil, fmt.Errorf("start %s: %w", args[0], err)
		}
	}
	nameServer = "127.0.0.1:9876"
	return stop, nil
}
