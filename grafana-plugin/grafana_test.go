package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/grafana/grafana-plugin-sdk-go/backend/grpcplugin"
	"github.com/grafana/grafana-plugin-sdk-go/genproto/pluginv2"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"github.com/sluicemq/sluice/collector/chdb"
	"github.com/sluicemq/sluice/integration/harness"
)

// This file stands in for Grafana's server: it launches the plugin, and speaks to it as Grafana does.

var pluginDir string

func TestMain(m *testing.M) {
	chdb.RunIfChild()
	var err error
	pluginDir, err = os.MkdirTemp("", "sluice-plugin-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(pluginDir)
	harness.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readJSON(t *testing.T, path string, into any) {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, json.Unmarshal(text, into))
}

var buildPlugin = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-buildvcs=false", "-o", filepath.Join(pluginDir, "gpx_sluice_"+runtime.GOOS+"_"+runtime.GOARCH), ".").CombinedOutput()
})

// source is a data source in a running plugin.
type source struct {
	t       *testing.T
	client  plugin.ClientProtocol
	context backend.PluginContext
}

func launch(t *testing.T, settings backend.DataSourceInstanceSettings) *source {
	t.Helper()
	if output, err := buildPlugin(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	var manifest struct{ ID, Executable string }
	readJSON(t, "src/plugin.json", &manifest)
	process := plugin.NewClient(&plugin.ClientConfig{
		Cmd:             exec.Command(filepath.Join(pluginDir, manifest.Executable+"_"+runtime.GOOS+"_"+runtime.GOARCH)),
		HandshakeConfig: plugin.HandshakeConfig{MagicCookieKey: grpcplugin.MagicCookieKey, MagicCookieValue: grpcplugin.MagicCookieValue},
		VersionedPlugins: map[int]plugin.PluginSet{grpcplugin.ProtocolVersion: {
			"diagnostics": &grpcplugin.DiagnosticsGRPCPlugin{}, "data": &grpcplugin.DataGRPCPlugin{}, "resource": &grpcplugin.ResourceGRPCPlugin{},
		}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		Logger:           hclog.NewNullLogger(),
	})
	t.Cleanup(process.Kill)
	client, err := process.Client()
	must(t, err)
	return (&source{t, client, backend.PluginContext{PluginID: manifest.ID}}).with(settings)
}

// with is the data source after its settings were saved.
func (s *source) with(settings backend.DataSourceInstanceSettings) *source {
	saved := *s
	settings.UID = "sluice"
	settings.ID = 1
	settings.Updated = time.Now()
	saved.context.DataSourceInstanceSettings = &settings
	time.Sleep(2 * time.Millisecond) // The plugin tells settings apart by the millisecond in which they were saved.
	return &saved
}

func (s *source) service(name string) any {
	service, err := s.client.Dispense(name)
	must(s.t, err)
	return service
}

// health is like "OK: message".
func (s *source) health() string {
	result, err := s.service("diagnostics").(grpcplugin.DiagnosticsClient).CheckHealth(s.t.Context(),
		&pluginv2.CheckHealthRequest{PluginContext: backend.ToProto().PluginContext(s.context)})
	must(s.t, err)
	return result.Status.String() + ": " + result.Message
}

func (s *source) queryAll(during backend.TimeRange, models ...json.RawMessage) (*backend.QueryDataResponse, error) {
	request := &backend.QueryDataRequest{PluginContext: s.context}
	for _, model := range models {
		var common struct {
			RefID                     string
			IntervalMs, MaxDataPoints int64
		}
		if err := json.Unmarshal(model, &common); err != nil {
			return nil, err
		}
		request.Queries = append(request.Queries, backend.DataQuery{
			RefID: common.RefID, JSON: model, TimeRange: during,
			Interval: time.Duration(common.IntervalMs) * time.Millisecond, MaxDataPoints: common.MaxDataPoints,
		})
	}
	response, err := s.service("data").(grpcplugin.DataClient).QueryData(s.t.Context(), backend.ToProto().QueryDataRequest(request))
	if err != nil {
		return nil, err
	}
	return backend.FromProto().QueryDataResponse(response)
}

func (s *source) query(during backend.TimeRange, model map[string]any) backend.DataResponse {
	s.t.Helper()
	model["refId"] = "A"
	text, err := json.Marshal(model)
	must(s.t, err)
	response, err := s.queryAll(during, text)
	must(s.t, err)
	return response.Responses["A"]
}

// serveQueries is Grafana's /api/ds/query.
func (s *source) serveQueries(w io.Writer, r *http.Request) error {
	var asked struct {
		Queries  []json.RawMessage
		From, To int64 `json:",string"`
	}
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		return err
	}
	response, err := s.queryAll(backend.TimeRange{From: time.UnixMilli(asked.From), To: time.UnixMilli(asked.To)}, asked.Queries...)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(response)
}

func (s *source) serveResource(w io.Writer, r *http.Request) error {
	stream, err := s.service("resource").(grpcplugin.ResourceClient).CallResource(r.Context(), &pluginv2.CallResourceRequest{
		PluginContext: backend.ToProto().PluginContext(s.context), Method: r.Method, Path: r.PathValue("path"),
	})
	if err != nil {
		return err
	}
	response, err := stream.Recv()
	if err == nil {
		_, err = w.Write(response.Body)
	}
	return err
}

func servePage(w io.Writer, _ *http.Request) error {
	_, err := io.WriteString(w, `<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="/page.css"><div id="root"></div>
<script type="module" src="/page.js"></script>`)
	return err
}

// browse runs a script of the browser folder against the plugin, front end and backend.
func (s *source) browse(t *testing.T, script string, environment ...string) {
	_, noModules := os.Stat("node_modules")
	if _, noBrowser := exec.LookPath("chromium"); (noModules != nil || noBrowser != nil) && os.Getenv("CI") == "" {
		t.Skip("this needs chromium, and npm ci in grafana-plugin")
	}
	site := t.TempDir()
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(site)))
	mux.Handle("/dashboards/", http.StripPrefix("/dashboards", http.FileServer(http.Dir("../dashboards/json"))))
	for pattern, serve := range map[string]func(io.Writer, *http.Request) error{
		"/api/ds/query": s.serveQueries, "/api/datasources/uid/sluice/resources/{path}": s.serveResource,
		"/{$}": servePage, "/d/": servePage,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := serve(w, r); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	server := httptest.NewServer(mux)
	defer server.Close()
	for _, args := range [][]string{{"build.ts", site}, {script}} {
		node := exec.CommandContext(t.Context(), "node", append([]string{"--import", "tsx"}, args...)...)
		node.Env = append(append(os.Environ(), "SITE="+site, "GRAFANA="+server.URL), environment...)
		if output, err := node.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, output)
		}
	}
}
