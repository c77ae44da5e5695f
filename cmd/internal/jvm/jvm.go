// Package jvm runs RocketMQ's own servers, clients and tools, for the tests and benchmarks that compare with them.
// Maven resolves them when they are needed. The troupe command does not link it.
package jvm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// The main classes of RocketMQ's servers, and what each prints once it serves.
const (
	NameServer = "org.apache.rocketmq.namesrv.NamesrvStartup"
	Broker     = "org.apache.rocketmq.broker.BrokerStartup"
	Booted     = "boot success"
)

// Servers names the artifacts that have a version's servers.
func Servers(version string) []string {
	return []string{"rocketmq-broker:" + version, "rocketmq-namesrv:" + version}
}

// Resolve has Maven fetch artifacts, each given as group:name:version or, for RocketMQ's, as name:version, and
// leaves their class path in a file.
func Resolve(ctx context.Context, classPathFile string, artifacts ...string) error {
	pom := "<project><modelVersion>4.0.0</modelVersion><groupId>compat</groupId><artifactId>compat</artifactId><version>1</version><dependencies>"
	for _, artifact := range artifacts {
		parts := strings.Split("org.apache.rocketmq:"+artifact, ":")
		parts = parts[len(parts)-3:]
		pom += fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", parts[0], parts[1], parts[2])
	}
	path, err := filepath.Abs(classPathFile)
	if err == nil {
		err = os.WriteFile(path+".xml", []byte(pom+"</dependencies></project>"), 0o600)
	}
	if err != nil {
		return err
	}
	maven := exec.CommandContext(ctx, "mvn", "-B", "-q", "-f", path+".xml", "dependency:build-classpath", "-Dmdep.outputFile="+path)
	maven.Env = append(os.Environ(), "MAVEN_OPTS=-XX:TieredStopAtLevel=1 "+os.Getenv("MAVEN_OPTS"))
	if output, err := maven.CombinedOutput(); err != nil {
		return fmt.Errorf("resolve %s with Maven: %w\n%s", artifacts, err, output)
	}
	return nil
}

// Java returns a command that keeps RocketMQ's logs and data in the home folder.
func Java(ctx context.Context, home string, args ...string) *exec.Cmd {
	options := []string{"-Duser.home=" + home, "-Drocketmq.home.dir=" + home}
	for _, opened := range []string{"java.nio", "sun.nio.ch", "jdk.internal.ref", "jdk.internal.misc"} {
		options = append(options, "--add-opens=java.base/"+opened+"=ALL-UNNAMED")
	}
	return exec.CommandContext(ctx, "java", slices.Concat(options, args)...)
}

// Isolated returns a command line that runs another in a network of its own, which needs Linux and root.
// RocketMQ listens on every interface, without authentication.
func Isolated(args []string) []string {
	return slices.Concat([]string{"unshare", "-n", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}, args)
}
