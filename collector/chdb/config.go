package chdb

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

//go:embed config.xml
var configTemplate string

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
	config := strings.NewReplacer(
		"$database", s.config.Database, "$writerHash", hashOf(s.writer.Password), "$readerHash", hashOf(s.reader.Password),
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
