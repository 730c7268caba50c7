package main

import (
	"bytes"
	"os"
	"testing"

	"github.com/sluicemq/sluice/dashboards/charts"
)

func TestCommittedDashboardsAreCurrent(t *testing.T) {
	for _, d := range charts.Dashboards {
		want, err := render(d)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(fileOf(d)); !bytes.Equal(got, want) {
			t.Errorf("%s is out of date: run go generate ./dashboards/grafana", fileOf(d))
		}
	}
	if files, _ := os.ReadDir(folder); len(files) != len(charts.Dashboards) {
		t.Errorf("%s has %d files for %d dashboards: remove what is no longer generated", folder, len(files), len(charts.Dashboards))
	}
}

func TestPanelsFillTheirRows(t *testing.T) {
	for _, d := range charts.Dashboards {
		filled := 0
		for _, p := range d.Panels {
			if filled%24+p.Width > 24 {
				t.Errorf("%s: %q does not fit its row", d.Name, p.Title)
			}
			filled += p.Width
		}
		if filled%24 != 0 {
			t.Errorf("%s: the last row is not full", d.Name)
		}
	}
}

func TestNoLinkOrSwitchIsHiddenInAMenu(t *testing.T) {
	for _, d := range charts.Dashboards {
		if text, err := render(d); err != nil || bytes.Contains(text, []byte("inControlsMenu")) {
			t.Errorf("%s hides a control in Grafana's menu, or cannot be made: %v", d.Name, err)
		}
	}
}
