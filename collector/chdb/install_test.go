package chdb

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const content = "a stand-in for the library"

// mirror serves a small package as the user's registry. mangle may change each answer's body.
func mirror(t *testing.T, mangle func(request int32, tarball []byte) []byte) (install func() (string, error), cache string) {
	t.Helper()
	var tarball bytes.Buffer
	zipped := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(zipped)
	err := archive.WriteHeader(&tar.Header{Name: "package/" + libraryName, Size: int64(len(content))})
	_, writeErr := io.WriteString(archive, content)
	if err := errors.Join(err, writeErr, archive.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	r := release{name: "lib-test", size: int64(tarball.Len()), sha256: hashOf(tarball.String())}
	var requests atomic.Int32
	routes := http.NewServeMux()
	routes.HandleFunc("/npm/@chdb/lib-test/-/lib-test-"+version+".tgz", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(tarball.Len()))
		_, _ = w.Write(mangle(requests.Add(1), bytes.Clone(tarball.Bytes())))
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	t.Setenv("npm_config_registry", server.URL+"/npm/")
	s, cache := &Server{config: Config{Log: slog.New(slog.DiscardHandler)}}, t.TempDir()
	return func() (string, error) {
		return r.install(t.Context(), cache, func(ctx context.Context) (io.ReadCloser, error) { return s.download(ctx, r) })
	}, cache
}

func expectInstalled(t *testing.T, install func() (string, error)) {
	path, err := install()
	if got, _ := os.ReadFile(path); err != nil || string(got) != content {
		t.Errorf("installed %q, %v", got, err)
	}
}

func TestConcurrentInstallsDownloadOnce(t *testing.T) {
	install, _ := mirror(t, func(request int32, tarball []byte) []byte {
		if request > 1 {
			t.Error("a second download")
		}
		return tarball
	})
	var installs sync.WaitGroup
	for range 8 {
		installs.Go(func() { expectInstalled(t, install) })
	}
	installs.Wait()
}

func TestBrokenDownloadLeavesNothingAndTheNextOneWorks(t *testing.T) {
	install, cache := mirror(t, func(request int32, tarball []byte) []byte {
		switch request {
		case 1:
			return tarball[:len(tarball)/2]
		case 2:
			tarball[4]++ // This byte is part of gzip's time stamp, which only the hash covers.
		}
		return tarball
	})
	for _, want := range []string{"unexpected EOF", "instead of the pinned"} {
		if _, err := install(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if left, _ := filepath.Glob(filepath.Join(cache, "*", "*.*")); left != nil {
			t.Errorf("left %v", left)
		}
	}
	expectInstalled(t, install)
}
