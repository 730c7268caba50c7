package admin_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/admin"
)

func TestPagesListEachRowOnceAndInOrderThoughMostAreSkipped(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfDistinct(rapid.StringMatching("[a-c]{1,4}"), rapid.ID).Draw(t, "names")
		listing := admin.Listing{Filter: rapid.SampledFrom([]string{"", "b"}).Draw(t, "filter"),
			Sort: rapid.SampledFrom([]string{"", "messages"}).Draw(t, "sort"), Limit: rapid.IntRange(1, 4).Draw(t, "limit")}
		want := slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return !strings.Contains(name, listing.Filter) })
		if listing.Sort != "" {
			slices.SortStableFunc(want, func(a, b string) int { return len(b) - len(a) })
		}
		var got []string
		for range len(names) + 1 {
			pager, _ := admin.DestinationOrder.Pager(listing)
			for _, name := range names {
				if !pager.Skips(name) {
					pager.Offer(admin.Destination{Name: name, Counts: admin.Counts{Messages: int64(len(name))}})
				}
			}
			page := pager.Page()
			for _, row := range page.Items {
				got = append(got, row.Name)
			}
			if page.Total != int64(len(want)) {
				t.Fatalf("the total is %d, want %d", page.Total, len(want))
			}
			listing.After = page.Next
			if page.Next == "" {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestSubscriptionsSortByClientAcrossPages(t *testing.T) {
	rows := []admin.Subscription{{Name: "a", ClientID: "shop-2"}, {Name: "c", ClientID: "shop"}, {Name: "b", ClientID: "shop"}, {Name: "d"}}
	for reverse, want := range map[bool]string{false: "dbca", true: "acbd"} {
		listing, got := admin.Listing{Sort: "client", Limit: 1, Reverse: reverse}, ""
		for range rows {
			pager, refusal := admin.SubscriptionOrder.Pager(listing)
			if refusal != nil {
				t.Fatal(refusal)
			}
			for _, row := range rows {
				pager.Offer(row)
			}
			page := pager.Page()
			got += page.Items[0].Name
			listing.After = page.Next
		}
		if got != want {
			t.Errorf("with reverse=%v the order is %s, want %s", reverse, got, want)
		}
	}
}
