package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// Format is the version of the data that this release writes. It rises when an older one could misread that.
const Format = 2

const formatName = "format"

// CheckFormat refuses a directory that a newer release has written to. It changes nothing.
func CheckFormat(root string) error {
	_, err := readFormat(root)
	return err
}

// readFormat returns zero for a directory that has no version yet.
func readFormat(root string) (int, error) {
	path := filepath.Join(root, formatName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("cannot use the data directory: %w", err)
	}
	found, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return 0, fmt.Errorf("%s does not hold a format version: check that --data names a directory of Sluice's", path)
	} else if found > Format {
		return 0, fmt.Errorf("data directory %s has format %d, and this release reads up to %d: run a newer release; nothing was changed", root, found, Format)
	}
	return found, nil
}

// stamp records this release's format in a directory that it has locked. An older number is overwritten in place,
// which needs no free space and is too short to be torn.
func stamp(root string) error {
	found, err := readFormat(root)
	if err != nil || found == Format {
		return err
	}
	path := filepath.Join(root, formatName)
	write := func(file vfs.File) error { return file.Write(0, fmt.Appendln(nil, Format)) }
	if found == 0 {
		return vfs.Replace(vfs.OS{}, path, write)
	}
	file, err := vfs.OS{}.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Sync(), file.Close())
}
