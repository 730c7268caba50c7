package sqlclient

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// mirror answers each query with itself in brackets. It refuses "bad", and does not answer "slow".
func mirror(t *testing.T, slow chan<- struct{}) Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch query, _ := io.ReadAll(r.Body); string(query) {
		case "bad":
			http.Error(w, "Code: 62. DB::Exception: Syntax error (version 1)", http.StatusBadRequest)
		case "slow":
			slow <- struct{}{}
			<-r.Context().Done()
		default:
			_, _ = io.WriteString(w, "["+string(query)+"]\n")
		}
	}))
	t.Cleanup(server.Close)
	base, _ := url.Parse(server.URL)
	return Client{Servers: []*url.URL{base}}
}

func TestSemicolonsInQuotesAndCommentsEndNothing(t *testing.T) {
	statements, rest := split("a ';\\';' \";\" `;` /* ; */ b -- it's;\n;; -- note\n c; /* open;")
	if want := []string{"a ';\\';' \";\" `;` /* ; */ b -- it's;\n", "c"}; !slices.Equal(statements, want) || rest != "/* open;" {
		t.Errorf("got %q and %q", statements, rest)
	}
}

func TestScriptStopsAtItsFirstFailure(t *testing.T) {
	var out strings.Builder
	client := mirror(t, nil)
	if err := client.Run(t.Context(), "one; two;\nbad; three", &out); err == nil || err.Error() != "Syntax error" || out.String() != "[one]\n[two]\n" {
		t.Errorf("%v after %q", err, &out)
	}
	if err := client.Run(t.Context(), " -- nothing\n", &out); err == nil || !strings.Contains(err.Error(), "empty") {
		t.Errorf("an empty script: %v", err)
	}
}

func TestPromptJoinsLinesRecallsAndCancels(t *testing.T) {
	slow := make(chan struct{})
	keys, typist := io.Pipe()
	go func() {
		const up = "\x1b[A"
		_, _ = io.WriteString(typist, "one\r two;\rbad;\rslow;\r")
		<-slow
		_, _ = io.WriteString(typist, "\x03three;\r"+up+"\r\x04")
	}()
	var out strings.Builder
	if err := mirror(t, slow).Prompt(t.Context(), Screen{Keys: keys, Out: &out}); err != nil {
		t.Fatal(err)
	}
	for want, times := range map[string]int{"[one\r\n two]": 1, secondPrompt: 1, "error: Syntax error": 1, "cancelled": 1, "[three]": 2} {
		if strings.Count(out.String(), want) != times {
			t.Errorf("want %q %d times in\n%s", want, times, &out)
		}
	}
}

func TestCtrlCDropsWhatHasBeenTyped(t *testing.T) {
	var out strings.Builder
	err := mirror(t, nil).Prompt(t.Context(), Screen{Keys: strings.NewReader("one\rtwo\x03three;\rquit\rfour;\r"), Out: &out})
	if got := out.String(); err != nil || !strings.Contains(got, "[three]") || strings.Contains(got, "[four]") {
		t.Errorf("%v:\n%s", err, got)
	}
}

func TestSaysWhenThereIsNoHistoryToAsk(t *testing.T) {
	node, gone := httptest.NewServer(http.NotFoundHandler()), httptest.NewServer(nil)
	defer node.Close()
	gone.Close()
	for address, want := range map[string]string{node.URL: "keeps no history", gone.URL: "start `sluice up`"} {
		base, _ := url.Parse(address)
		if err := (Client{Servers: []*url.URL{base}}).Query(t.Context(), "SELECT 1", io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", address, err)
		}
	}
}
