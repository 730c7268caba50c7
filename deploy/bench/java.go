package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/integration/jvm"
	"github.com/sluicemq/sluice/internal/bench"
)

const activeMQ5Jars = "/usr/share/activemq/lib"

var (
	//go:embed activemq.xml
	activeMQConfig string
	//go:embed artemis/broker.xml
	artemisConfig string
)

func missingActiveMQ5(*comparison) string {
	if _, err := os.Stat(activeMQ5Jars); err != nil {
		return "install it with `apt-get install activemq`"
	}
	return ""
}

func missingMaven(*comparison) string {
	if exec.Command("sh", "-c", jvm.Tools).Run() != nil {
		return "it needs a JDK 17 and Maven, as from `apt-get install default-jdk-headless maven`"
	}
	return ""
}

// startJava starts a broker whose settings take its addresses from the properties stomp, amqp and openwire.
func (b *broker) startJava(ctx context.Context, args ...string) error {
	stomp, amqp, openWire := loopback(b.freePort()), loopback(b.freePort()), loopback(b.freePort())
	p, err := b.launch(ctx, b.cores.broker, nil, "java", append([]string{"-Xmx2g", "-XX:-UsePerfData", "-Djava.io.tmpdir=" + b.dir,
		"-Djava.net.preferIPv4Stack=true", "-Dstomp=" + stomp, "-Damqp=" + amqp, "-Dopenwire=" + openWire,
		// Otherwise ActiveMQ's classes make their ids unique by listening on every interface for a moment.
		"-Dactivemq.idgenerator.hostname=bench", "-Dactivemq.idgenerator.localport=" + jvm.Port(stomp)}, args...)...)
	if err != nil {
		return err
	}
	const started = `(ActiveMQ \d\S+|Artemis \S+ with its \w+ journal) .*started`
	err = p.awaitOutput(started)
	b.urls, b.version, b.warmed = byProtocol("stomp://"+stomp, "amqp://"+amqp, "tcp://"+openWire), p.find(started), map[cellKey]bool{}
	return err
}

// startActiveMQ adds the URL of the settings to the arguments.
func (b *broker) startActiveMQ(ctx context.Context, config string, args ...string) error {
	file, err := b.write("activemq.xml", config)
	if err != nil {
		return err
	}
	return b.startJava(ctx, slices.Concat([]string{"-Xms512m",
		// These two slow it down, so they are on only if they are needed.
		fmt.Sprint("-Ddelays=", slices.ContainsFunc(b.scenarios, func(s bench.Scenario) bool { return s.Delay > 0 })),
		fmt.Sprint("-Dpriorities=", slices.ContainsFunc(b.scenarios, func(s bench.Scenario) bool { return s.Priorities > 0 })),
	}, args, []string{"xbean:file:" + file + "?validate=false"})...)
}

func startActiveMQ5(ctx context.Context, b *broker) error {
	logging, err := b.write("log4j.properties", "log4j.rootLogger=INFO,all\nlog4j.appender.all=org.apache.log4j.ConsoleAppender\nlog4j.appender.all.layout=org.apache.log4j.PatternLayout\n")
	if err != nil {
		return err
	}
	withoutAMQP := slices.DeleteFunc(strings.SplitAfter(activeMQConfig, "\n"), func(line string) bool { return strings.Contains(line, "${amqp}") })
	return b.startActiveMQ(ctx, strings.Join(withoutAMQP, ""), "-cp", activeMQ5Jars+"/*:"+activeMQ5Jars+"/optional/*", "-Dlog4j.configuration=file:"+logging,
		"org.apache.activemq.console.command.ShellCommand", "start")
}

func startActiveMQ6(ctx context.Context, b *broker) error {
	classes, err := jvm.Compile(filepath.Join(b.source, "deploy/bench/activemq6"))
	if err != nil {
		return err
	}
	return b.startActiveMQ(ctx, activeMQConfig, "-cp", string(classes), "Peer")
}

// startArtemis lets the journal gather writes for as long as a sync takes, as `artemis create` does.
func startArtemis(ctx context.Context, b *broker) error {
	classes, compileErr := jvm.Compile(filepath.Join(b.source, "deploy/bench/artemis"))
	file, err := b.write("broker.xml", artemisConfig)
	if err := errors.Join(compileErr, err); err != nil {
		return err
	}
	return b.startJava(ctx, "-Xms2g", "-Djava.library.path="+b.dir, fmt.Sprint("-Dsync=", b.sync.Nanoseconds()),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", string(classes), "Peer", "file:"+file)
}
