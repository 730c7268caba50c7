package chdb

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/gzip"
)

const (
	version     = "26.7.3-stable.1"
	libraryName = "libchdb.so"
	platform    = runtime.GOOS + "/" + runtime.GOARCH
)

// release is one of chDB's npm packages.
type release struct {
	name   string // The name is within the scope @chdb.
	size   int64  // The size and the hash are those of the tarball.
	sha256 string
}

var releases = map[string]release{
	"linux/amd64": {"lib-linux-x64-gnu", 177817999, "c0d32b129e988f2b9a9a31c9141aecf5e1e2453f9a079efc4d36ab8e3f92b2ad"},
}

// opener starts to read a release's tarball.
type opener func(context.Context) (io.ReadCloser, error)

// ErrNoBuild says that no library is pinned for a platform.
var ErrNoBuild = errors.New("no build of it is pinned")

// library returns the path of the engine: the one that is named, the one that a package has put beside this program,
// or else one that it fetches.
func (s *Server) library(ctx context.Context) (string, error) {
	given := s.config.Library
	if given != "" && filepath.Ext(given) != ".tgz" {
		if _, err := os.Stat(given); err != nil {
			return "", fmt.Errorf("%w: --clickhouse-library must name %s or its npm package", err, libraryName)
		}
		return filepath.Abs(given)
	}
	self, _ := os.Executable() // A program that cannot find itself has nothing beside it.
	if bundled := filepath.Join(filepath.Dir(self), libraryName); given == "" && self != "" && exists(bundled) {
		return bundled, nil
	}
	path, err := s.fetch(ctx, platform)
	if err != nil {
		return "", fmt.Errorf("%w: name a copy of %s with --clickhouse-library, or a server with --clickhouse", err, libraryName)
	}
	return path, nil
}

// fetch returns the path of a platform's library in the user's cache.
func (s *Server) fetch(ctx context.Context, platform string) (string, error) {
	r, ok := releases[platform]
	if !ok {
		return "", fmt.Errorf("%w for %s", ErrNoBuild, platform)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no cache to keep it in, so set XDG_CACHE_HOME (%w)", err)
	}
	path, err := r.install(ctx, filepath.Join(cache, "sluice"), func(ctx context.Context) (io.ReadCloser, error) {
		if s.config.Library != "" {
			return os.Open(s.config.Library)
		}
		return s.download(ctx, r)
	})
	if err != nil {
		return "", fmt.Errorf("it cannot be fetched (%w)", err)
	}
	return path, nil
}

// Bundle puts a platform's library into a folder, where a program in that folder finds it.
func Bundle(ctx context.Context, platform, folder string) error {
	cached, err := (&Server{config: Config{Log: slog.Default()}}).fetch(ctx, platform)
	if err != nil {
		return err
	}
	library, err := os.Open(cached)
	if err != nil {
		return err
	}
	defer library.Close()
	return writeFile(filepath.Join(folder, libraryName), library)
}

// install puts the release's library into cache, unless it is there. The library appears under its
// name only when it is whole and verified, and of several processes only one does the work.
func (r release) install(ctx context.Context, cache string, open opener) (string, error) {
	dir := filepath.Join(cache, "chdb-"+r.name+"-"+version)
	path := filepath.Join(dir, libraryName)
	if exists(path) {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(path) {
		return path, nil
	}
	tarball, partial := filepath.Join(dir, "package.partial"), path+".partial"
	defer os.Remove(tarball)
	defer os.Remove(partial)
	if err := r.save(ctx, open, tarball); err != nil {
		return "", err
	}
	if err := unpack(ctx, tarball, partial); err != nil {
		return "", err
	}
	return path, os.Rename(partial, path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// save copies the tarball to path and checks it against the pinned hash.
func (r release) save(ctx context.Context, open opener, path string) error {
	source, err := open(ctx)
	if err != nil {
		return err
	}
	defer source.Close()
	hash := sha256.New()
	if err := writeFile(path, io.TeeReader(io.LimitReader(source, r.size+1), hash)); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != r.sha256 {
		return fmt.Errorf("@chdb/%s@%s has SHA-256 %s instead of the pinned %s", r.name, version, got, r.sha256)
	}
	return nil
}

func unpack(ctx context.Context, tarball, path string) error {
	file, err := os.Open(tarball)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for archive := tar.NewReader(unzipped); ; {
		member, err := archive.Next()
		if err != nil {
			return fmt.Errorf("looking for %s in the package: %w", libraryName, err)
		}
		if member.Name == "package/"+libraryName {
			return writeFile(path, archive)
		}
	}
}

func writeFile(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
