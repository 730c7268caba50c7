package chdb

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

//go:embed config.xml
var configTemplate string

const (
	defaultMemory      = 192 << 20
	lastResort         = 512 << 20 // The engine refuses all work once it is this far past Limits.Memory.
	defaultLargestPart = 150 << 30
)

// configure writes the files that the engine starts from, and returns its arguments.
func (s *Server) configure(address string) ([]string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	protocol := "http"
	if s.config.Native {
		protocol = "tcp"
	}
	memory := cmp.Or(s.config.Memory, defaultMemory)
	size := func(n int64) string { return strconv.FormatInt(n, 10) }
	// Syncs would compete with the broker's, so the kernel is given time to write what has been merged, if there is room to wait.
	syncMerges, linger, partsPerMerge := "0", "45", "8"
	if s.config.Tight {
		syncMerges = "1"
		linger = "1"
		partsPerMerge = "5"
	}
	config := strings.NewReplacer(
		"$database", s.config.Database, "$writerHash", hashOf(s.writer.Password), "$readerHash", hashOf(s.reader.Password),
		"$lastResort", size(memory+lastResort), "$readers", size(memory/2), "$query", size(memory/8*3), "$spill", size(memory/6), "$merges", size(memory/4), "$cache", size(memory/32),
		"$syncMerges", syncMerges, "$linger", linger, "$partsPerMerge", partsPerMerge,
		"$keepFree", size(s.config.KeepFree), "$largestPart", size(cmp.Or(s.config.LargestPart, defaultLargestPart)), "$temporary", size(s.config.Temporary),
	).Replace(configTemplate)
	in := func(name string) string { return filepath.Join(s.config.Dir, name) }
	err = errors.Join(
		os.WriteFile(in("config.xml"), []byte(config), 0o600),
		os.WriteFile(in("boot.sql"), []byte("SYSTEM START LISTEN "+strings.ToUpper(protocol)+";\n"), 0o600))
	return []string{
		"--path=" + in("data"), "--config-file=" + in("config.xml"), "--listen_host=" + host, "--" + protocol + "_port=" + port,
		// The engine serves for as long as it waits for more queries from the parent's pipe.
		"--queries-file", in("boot.sql"), "--queries-file", "/dev/fd/3",
	}, err
}

func hashOf(password string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(password))) }
