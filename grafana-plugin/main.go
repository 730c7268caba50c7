// Command grafana-plugin is the backend of Sluice's Grafana data source. Grafana starts it.
package main

import (
	"os"

	sdk "github.com/grafana/grafana-plugin-sdk-go/backend/datasource"
	"github.com/grafana/grafana-plugin-sdk-go/backend/log"

	"github.com/sluicemq/sluice/grafana-plugin/datasource"
)

func main() {
	if err := sdk.Manage("sluicemq-sluice-datasource", datasource.New, sdk.ManageOpts{}); err != nil {
		log.DefaultLogger.Error(err.Error())
		os.Exit(1)
	}
}
