package integration_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestADryRunCountsAndChangesNothing(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	front := harness.Gateway(t, node)
	shop := stomptest.Dial(t, node.STOMP)
	for _, region := range []string{"eu", "us", "eu"} {
		shop.Send("/queue/orders", "an order", "region", region)
	}
	for request, answer := range map[string]string{
		`POST /api/v1/check/queues/orders/purge {"selector": "region = 'eu'"}`: `"count":2`,
		`POST /api/v1/check/queues/orders/move {"to": "parked"}`:               `"count":3`,
		"POST /api/v1/check/queues/orders/replay":                              `"skipped":3`,
		`POST /api/v1/check/queues/orders/messages {"body": "one more"}`:       `"done":true`,
		"DELETE /api/v1/check/queues/orders":                                   `"done":true`,
	} {
		expectText(t, callAs(t, front, "", request), "200", answer)
	}
	expectText(t, callAs(t, front, "", "GET /api/v1/queues"), `"total":1`, `"messages":3`)
}

func TestALongBodyIsDownloadedWholeAndOnRecord(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	front := harness.Gateway(t, node)
	body := strings.Repeat("0123456789.", 300_000) // It is stored in several chunks.
	stomptest.Dial(t, node.STOMP).Send("/queue/films", body)
	var page struct{ Items []struct{ Place string } }
	listed := strings.TrimPrefix(callAs(t, front, "", "GET /api/v1/queues/films/messages"), "200 ")
	if err := json.Unmarshal([]byte(listed), &page); err != nil || len(page.Items) != 1 {
		t.Fatalf("got %.200s, %v", listed, err)
	}
	place := page.Items[0].Place
	if got := callAs(t, front, "", "GET /api/v1/queues/films/messages/"+place+"/body"); got != "200 "+body {
		t.Errorf("got %d bytes, want %d: %.100s", len(got)-len("200 "), len(body), got)
	}
	node.AwaitLog(place)
}
