// Command grafana writes the dashboards of package charts as Grafana's JSON, into dashboards/json.
package main

//go:generate go run .

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"regexp"

	"github.com/sluicemq/sluice/dashboards/charts"
)

const folder = "../json"

// inMenu matches a default of the SDK that its builders cannot unset. It would hide links and the annotations' switches in a menu.
var inMenu = regexp.MustCompile(`,\s*"placement": "inControlsMenu"`)

func main() {
	for _, d := range charts.Dashboards {
		text, err := render(d)
		if err == nil {
			err = os.WriteFile(fileOf(d), text, 0o644)
		}
		if err != nil {
			log.Fatalf("%s: %v", d.Name, err)
		}
	}
}

func fileOf(d charts.Dashboard) string { return filepath.Join(folder, d.Name+".json") }

func render(d charts.Dashboard) ([]byte, error) {
	builder, err := newDashboard(d)
	if err != nil {
		return nil, err
	}
	built, err := builder.Build()
	if err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(built, "", "  ")
	return append(inMenu.ReplaceAll(text, nil), '\n'), err
}
