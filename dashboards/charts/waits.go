package charts

import (
	"fmt"

	"github.com/sluicemq/sluice/internal/waits"
)

// waitTable stands in a definition for the histograms of waits, in whichever grain is cheapest to read.
const waitTable = "<waits>"

// waitMetrics are the median, the 99th percentile and the longest wait of a stage.
func waitMetrics(stage waits.Stage) []Metric {
	rows := func(name string) string {
		return "SELECT time, broker, " + name + " AS name, histogram, max_ms FROM " + waitTable + where(inRange, ofDestination, "stage = '"+stage.String()+"'")
	}
	histograms := samples{each: "destination", rows: rows("destination"), totals: rows("''")}
	const longest = "max(max_ms) / 1000" // It ranks very many queues in far less memory than a quantile takes.
	quantile := func(share float64) string {
		return fmt.Sprintf("least(quantileExactWeightedArray(%v)(mapKeys(histogram), mapValues(histogram)), max(max_ms)) / 1000", share)
	}
	return []Metric{
		histograms.metric(stage.String()+"_p50", "Median to "+stage.String(), Seconds, quantile(0.5)).rankedBy(longest),
		histograms.metric(stage.String()+"_p99", "p99 to "+stage.String(), Seconds, quantile(0.99)).rankedBy(longest),
		histograms.metric(stage.String()+"_max", "Longest to "+stage.String(), Seconds, longest),
	}
}

func waitPanel(stage waits.Stage, title, description string) Panel {
	name := stage.String()
	return panel(Lines, 12, title, description, total("waits", name+"_p50"), total("waits", name+"_p99"), total("waits", name+"_max")).or("None in this time")
}
