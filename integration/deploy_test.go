package integration_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func deployFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "deploy", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// wordsAfter returns the words of the lines that begin with a prefix.
func wordsAfter(text, prefix string) (words []string) {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			words = append(words, strings.Fields(rest)...)
		}
	}
	return words
}

func awaitText(t *testing.T, want string, run func() string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := run(); !strings.Contains(got, want) {
			return fmt.Errorf("%q lacks %q", got, want)
		}
		return nil
	})
}

const producersQuery = "SELECT DISTINCT destination FROM events WHERE kind = 'producer_added'"

func TestTheInstalledDebNeedsNeitherNpmNorANetwork(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("dpkg"); err != nil && os.Getenv("CI") == "" {
		t.Skip("dpkg is not installed")
	}
	root, folder, deb := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "sluice.deb")
	for _, words := range [][]string{
		{"cp", harness.Binary(t), folder},
		{"go", "-C", "..", "run", "./deploy/clickhouse", runtime.GOOS + "/" + runtime.GOARCH, folder},
		{"../deploy/debian/build", folder, "1.2.3-rc1", runtime.GOARCH, deb},
		{"dpkg", "--root", root, "--log", os.DevNull, "--force-not-root,depends,script-chrootless,bad-path", "--install", deb},
	} {
		command := exec.Command(words[0], words[1:]...)
		command.Env = append(os.Environ(), "DPKG_DEB_COMPRESSOR_TYPE=none")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", words[0], err, output)
		}
	}
	unit, err := os.ReadFile(root + "/usr/lib/systemd/system/sluice.service")
	if err != nil {
		t.Fatal(err)
	}
	rooted := strings.NewReplacer("=/", "="+root+"/", " /", " "+root+"/").Replace(string(unit))
	// Its cache is empty, and it can find neither npm nor a registry.
	bare := []string{"PATH=", "npm_config_registry=", "NPM_CONFIG_REGISTRY="}
	start := wordsAfter(rooted, "ExecStart=")
	args := slices.Concat(bare, wordsAfter(rooted, "Environment="), start[1:], []string{"--stomp", "0", "--amqp", "0", "--http", "0"})

	first := harness.Serving(harness.StartProgram(t, start[0], "", args...))
	stomptest.Dial(t, first.STOMP).Send("/queue/orders", "kept")
	first.Stop()
	up := harness.Serving(harness.StartProgram(t, start[0], "", args...)).AwaitReady()
	if got := amqptest.Dial(t, up.AMQP).Receiver("orders", 1).Take(); got.Value != "kept" {
		t.Errorf("received %+v", got)
	}
	stomptest.Dial(t, up.STOMP).Send("/queue/seen", "")
	awaitText(t, "queue://seen", func() string { return callAs(t, up, "", "POST /sql "+producersQuery) })
	for _, path := range []string{"/var/lib/sluice/engine", "/usr/lib/sluice/libchdb.LICENSE"} {
		if _, err := os.Stat(root + path); err != nil {
			t.Error(err)
		}
	}
}

// container is a command line from a deployment, after its environment.
type container struct {
	host   string
	words  []string
	probes []string
}

// runContainers gives each container a loopback address for its host name, and the image's own environment.
// It then sends a message through the host called front, and looks for that in the history.
func runContainers(t *testing.T, containers []container, front string) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has many loopback addresses")
	}
	passwords := t.TempDir()
	for _, user := range []string{"admin", "monitor"} {
		if err := os.WriteFile(filepath.Join(passwords, user+"-password"), []byte(deployedSecret), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	network, addresses := fmt.Sprintf("127.%d.%d.", 1+rand.N(250), rand.N(250)), map[string]string{}
	moves := []string{"/etc/sluice/node.yaml", harness.File(t, strings.ReplaceAll(deployFile(t, "node.yaml"), "/run/sluice", passwords))}
	for i, c := range containers {
		addresses[c.host] = fmt.Sprint(network, i+1)
		moves = append(moves, c.host+":", addresses[c.host]+":")
	}
	image := wordsAfter(deployFile(t, "Dockerfile"), "ENV ")
	servers := map[string]*harness.Server{}
	for _, c := range containers {
		move := strings.NewReplacer(slices.Concat([]string{"0.0.0.0", addresses[c.host], "/var/lib/sluice", t.TempDir(), "XDG_CACHE_HOME", "UNUSED"}, moves)...)
		var words []string
		for _, word := range slices.Concat(image, c.words) {
			if !strings.HasPrefix(word, "SLUICE_CLICKHOUSE=") { // the embedded one stands in
				words = append(words, move.Replace(word))
			}
		}
		if c.host == front {
			servers[containers[0].host].AwaitReady() // on loopback, it would not wait for the users
		} else if strings.Contains(c.host, "collector") {
			c.host = "collector"
		}
		servers[c.host] = harness.Serving(harness.Start(t, words...))
		for _, path := range c.probes {
			defer func() { awaitText(t, "200", func() string { return callAs(t, servers[c.host], "", "GET "+path) }) }()
		}
	}
	history := servers["collector"].AwaitReady()
	stomptest.Dial(t, servers[front].AwaitReady().STOMP, "login", "admin", "passcode", deployedSecret).Send("/queue/deployed", "")
	if got := servers[front].OpenWire; got != addresses[front]+":61616" {
		t.Errorf("the front takes OpenWire at %q", got)
	}
	expectText(t, callAs(t, history, "", "POST /sql SELECT 1"), "401")
	awaitText(t, "queue://deployed", func() string {
		p := harness.Run(t, "SLUICE_PASSWORD="+deployedSecret, "sql", "--url", history.HTTP, "--user", "monitor", producersQuery)
		return p.Stdout() + p.Stderr()
	})
}

const deployedSecret = "0123456789abcdef"

func TestTheComposeFilesCommandLinesRun(t *testing.T) {
	t.Parallel()
	var compose struct {
		Services map[string]struct {
			Image       string
			Command     []string
			Environment map[string]string
			Healthcheck struct{ Test []string }
		}
	}
	text := regexp.MustCompile(`\$\{\w+:\?}`).ReplaceAllString(deployFile(t, "compose.yaml"), deployedSecret)
	if err := yaml.Unmarshal([]byte(text), &compose); err != nil {
		t.Fatal(err)
	}
	var containers []container
	for _, host := range []string{"node1", "node2", "node3", "gateway", "collector"} {
		service := compose.Services[host]
		_, path, _ := strings.Cut(strings.Join(service.Healthcheck.Test, " "), ":8161")
		c := container{host: host, probes: []string{path}}
		for name, value := range service.Environment {
			c.words = append(c.words, name+"="+value)
		}
		c.words = append(c.words, service.Command...)
		containers = append(containers, c)
	}
	runContainers(t, containers, "gateway")
}

type probe struct {
	Get struct{ Path string } `yaml:"httpGet"`
}

type workload struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Replicas int
		Template struct {
			Spec struct{ Containers []podContainer }
		}
	}
}

type podContainer struct {
	Args []string
	Env  []struct{ Name, Value string }

	Ready probe `yaml:"readinessProbe"`
	Live  probe `yaml:"livenessProbe"`
}

// inPod fills in the variables as Kubernetes does. Those without a value are the pod's name, or secrets.
func (p podContainer) inPod(pod, host string) container {
	c := container{host: host, probes: []string{p.Ready.Get.Path, p.Live.Get.Path}}
	fill := strings.NewReplacer("$(POD)", pod, "$(PASSWORD)", deployedSecret).Replace
	for _, variable := range p.Env {
		c.words = append(c.words, variable.Name+"="+fill(cmp.Or(variable.Value, deployedSecret)))
	}
	for _, arg := range p.Args {
		c.words = append(c.words, fill(arg))
	}
	return c
}

func TestTheKubernetesManifestsCommandLinesRun(t *testing.T) {
	t.Parallel()
	var containers []container
	for _, name := range []string{"nodes", "gateway", "collector"} {
		service := ""
		for decoder := yaml.NewDecoder(strings.NewReader(deployFile(t, "kubernetes/"+name+".yaml"))); ; {
			var w workload
			if err := decoder.Decode(&w); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			switch w.Kind {
			case "Service":
				service = w.Metadata.Name
			case "Deployment": // one pod stands for its service
				containers = append(containers, w.Spec.Template.Spec.Containers[0].inPod(w.Metadata.Name, service))
			case "StatefulSet":
				for i := range w.Spec.Replicas {
					pod := fmt.Sprintf("%s-%d", w.Metadata.Name, i)
					containers = append(containers, w.Spec.Template.Spec.Containers[0].inPod(pod, pod+"."+service))
				}
			}
		}
	}
	runContainers(t, containers, "sluice")
}
