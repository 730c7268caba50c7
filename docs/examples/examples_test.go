// Package examples_test runs the programs of docs/guide.md against the real binary, and keeps the guide true to them.
package examples_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/jvm"
)

func TestMain(m *testing.M) { harness.Main(m) }

// task is a section of the guide. What its programs print, and the commands around them, are read from there.
type task struct {
	heading  string
	programs map[string]string // by language, which is also the folder
	anyOrder bool
	list     string            // the command that shows what a program leaves on the broker
	left     map[string]counts // by the name of a queue or a subscription
}

type counts struct {
	Messages int `json:"messages"`
	InFlight int `json:"in_flight"`
	Dequeued int `json:"dequeued"`
}

var tasks = map[string]task{
	"work queue": {
		heading:  "Hand out jobs",
		programs: map[string]string{"python": "work_queue.py", "go": "workqueue", "typescript": "work-queue.js", "java": "WorkQueue.java"},
		anyOrder: true,
		list:     "queues",
		left:     map[string]counts{"jobs": {Dequeued: 2}, "jobs.dead": {Messages: 1}},
	},
	"request and reply": {
		heading:  "Ask a service",
		programs: map[string]string{"python": "request_reply.py", "go": "requestreply", "typescript": "request-reply.js", "java": "RequestReply.java"},
		list:     "queues",
		left:     map[string]counts{"shout": {Dequeued: 2}},
	},
	"durable subscriber": {
		heading:  "Receive what was published",
		programs: map[string]string{"python": "durable.py", "go": "durable", "typescript": "durable.js", "java": "Durable.java"},
		list:     "subscriptions",
		left:     map[string]counts{"invoices": {Dequeued: 2}},
	},
}

// toolchain says how to start a language's programs: the interpreter with its options, if any, and their folder.
type toolchain struct {
	command []string
	folder  string
}

var languages = map[string]func(*testing.T) toolchain{
	"python": func(t *testing.T) toolchain {
		const python = "/usr/bin/python3" // the one for which Debian installs its packages
		harness.Need(t, "Python and stomp.py", python, "-c", "import stomp")
		return toolchain{[]string{python, "-B", "-u"}, absolute(t, "python")}
	},
	"go": func(t *testing.T) toolchain {
		built := t.TempDir()
		build(t, "go", "build", "-buildvcs=false", "-o", built, "./go/...")
		return toolchain{nil, built}
	},
	"typescript": func(t *testing.T) toolchain {
		modules, built := absolute(t, "../../integration/node_modules"), t.TempDir()
		tsc := filepath.Join(modules, ".bin", "tsc")
		harness.Need(t, "Node and `npm ci` in integration/", tsc, "--version")
		build(t, tsc, "--project", "../../integration", "--noCheck", "--outDir", built) // `make lint` checks the types
		return toolchain{[]string{"NODE_PATH=" + modules, "node"}, filepath.Join(built, "docs/examples/typescript")}
	},
	"java": func(t *testing.T) toolchain {
		jars := string(jvm.Build(t, "../../integration/differential/java"))
		return toolchain{[]string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", jars}, absolute(t, "java")}
	},
}

func TestTheProgramsDoWhatTheGuideSays(t *testing.T) {
	for language, prepare := range languages {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			tools := prepare(t)
			for name, task := range tasks {
				t.Run(name, func(t *testing.T) {
					task.follow(t, append(slices.Clone(tools.command), filepath.Join(tools.folder, task.programs[language])))
				})
			}
		})
	}
}

func TestTheGuideShowsTheProgramsAsTheyAre(t *testing.T) {
	shown := make(map[block]bool)
	for _, task := range tasks {
		program := block{"python", read(t, filepath.Join("python", task.programs["python"]))}
		shown[program] = true
		if !slices.Contains(task.blocks(t), program) {
			t.Errorf("the section %q differs from python/%s", task.heading, task.programs["python"])
		}
	}
	for _, b := range blocks(read(t, "../guide.md")) {
		if b.kind != "sh" && b.kind != "text" && !shown[b] {
			t.Errorf("the guide shows code that is in no program:\n%s", b.text)
		}
	}
}

// follow does what a reader does. It runs each command of the section, and the program where its output is shown.
func (task task) follow(t *testing.T, program []string) {
	node := harness.Node(t)
	var process *harness.Process
	for _, b := range task.blocks(t) {
		switch b.kind {
		case "sh":
			for line := range strings.Lines(b.text) {
				sluice(t, node, strings.Fields(strings.TrimPrefix(line, "bin/sluice"))...)
			}
		case "text":
			process = task.run(t, node, program, b.text)
		}
	}
	if process == nil {
		t.Fatalf("the section %q shows no output", task.heading)
	}
	node.Stop()
	if process.Wait() == 0 {
		t.Error("the program lost its broker and reported success, so nothing would start it again")
	}
}

func (task task) run(t *testing.T, node *harness.Server, program []string, want string) *harness.Process {
	addresses := []string{"--", "STOMP_URL=stomp://" + node.STOMP, "AMQP_URL=amqp://" + node.AMQP, "WS_URL=ws://" + node.HTTP + "/ws"}
	process := harness.StartProgram(t, "env", "", append(addresses, program...)...)
	harness.Eventually(t, func() error {
		if !process.Running() {
			t.Fatal("the program has ended")
		}
		if got := process.Stdout(); !slices.Equal(task.lines(got), task.lines(want)) {
			return fmt.Errorf("the program printed\n%swhere the guide has\n%s", got, want)
		}
		if got := task.listed(t, node); !maps.Equal(got, task.left) {
			return fmt.Errorf("the %s are %+v, want %+v", task.list, got, task.left)
		}
		return nil
	})
	return process
}

func (task task) lines(output string) []string {
	lines := strings.Split(output, "\n")
	if task.anyOrder {
		slices.Sort(lines)
	}
	return lines
}

func (task task) listed(t *testing.T, node *harness.Server) map[string]counts {
	var list struct {
		Items []struct {
			Name string
			counts
		}
	}
	if err := json.Unmarshal([]byte(sluice(t, node, task.list, "--json")), &list); err != nil {
		t.Fatal(err)
	}
	byName := make(map[string]counts)
	for _, item := range list.Items {
		byName[item.Name] = item.counts
	}
	return byName
}

func sluice(t *testing.T, node *harness.Server, args ...string) string {
	command := harness.Run(t, append([]string{"SLUICE_URL=" + node.HTTP}, args...)...)
	if command.Wait() != 0 {
		t.Fatalf("%s failed", command)
	}
	return command.Stdout()
}

// block is a fenced block of Markdown.
type block struct{ kind, text string }

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func blocks(markdown string) (found []block) {
	for _, match := range fence.FindAllStringSubmatch(markdown, -1) {
		found = append(found, block{match[1], match[2]})
	}
	return found
}

func (task task) blocks(t *testing.T) []block {
	_, rest, _ := strings.Cut(read(t, "../guide.md"), "\n## "+task.heading)
	section, _, _ := strings.Cut(rest, "\n## ")
	return blocks(section)
}

func build(t *testing.T, program string, args ...string) {
	if output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func absolute(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}
