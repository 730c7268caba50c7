package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

const (
	// The file of epochs has a line of fixed length for each, so its size is the current epoch. A node writes
	// only its own line, and so cannot turn the number back, however late it wakes up.
	epochsName = "epochs"
	lineLength = 128

	epochPrefix = "epoch-"
	engineName  = "engine"
)

// Engine is the folder for the node's own files.
func (d *Dir) Engine() string { return d.engine(d.epoch) }

func (d *Dir) engine(epoch int64) string {
	if epoch == 0 {
		return filepath.Join(d.root, engineName)
	}
	return filepath.Join(d.folder(epoch), engineName)
}

func (d *Dir) folder(epoch int64) string {
	return filepath.Join(d.root, epochPrefix+strconv.FormatInt(epoch, 10))
}

// Latest returns the folder that has a node's files now, or would have. It needs no lock.
func Latest(root string) (string, error) {
	d := &Dir{root: root}
	epochs, err := d.epochs()
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return d.engine(d.newestWhole(epochs)), err
}

// WasShared reports whether the directory has ever been a shared store. If so it needs TakeOver, since a
// deposed node may still be about.
func (d *Dir) WasShared() (bool, error) {
	epochs, err := d.epochs()
	return len(epochs) > 0, err
}

// Epoch is the number of the takeover, or zero if there has been none.
func (d *Dir) Epoch() int64 { return d.epoch }

// TakeOver deposes every earlier holder, and gives this one a folder that none of them writes to.
//
// The old folder is read only once the new epoch is durable, so it has all that any earlier holder will ever
// confirm. The new one counts only once it is whole, so a crash at any point leaves the data to the next node.
// After a failure it may be called again.
func (d *Dir) TakeOver() (err error) {
	if !d.begun {
		err = d.beginEpoch()
		d.begun = err == nil
	}
	if err == nil {
		err = d.inherit()
	}
	if err != nil {
		return fmt.Errorf("cannot take over the shared store %s: %w: `sluice check-storage` tests its file system", d.root, err)
	}
	return d.Check()
}

func (d *Dir) beginEpoch() error {
	file, err := os.OpenFile(filepath.Join(d.root, epochsName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	last, err := d.lastEpoch()
	if err != nil {
		return err
	}
	epochs, err := d.epochs()
	if err != nil {
		return err
	}
	// Making the folder fails if another node has that number, even one that wrongly thinks it has the lock.
	d.epoch = slices.Max(append(epochs, last)) + 1
	if err := os.Mkdir(d.folder(d.epoch), 0o700); err != nil {
		return err
	}
	// A file system without hard links is refused at the first start, rather than when there is a backlog to take over.
	trial := filepath.Join(d.folder(d.epoch), epochsName)
	if err := errors.Join(os.Link(file.Name(), trial), os.RemoveAll(trial)); err != nil {
		return err
	}
	line := fmt.Appendf(nil, "%d %s %s%*s", d.epoch, time.Now().UTC().Format(time.RFC3339), d.holder, lineLength, "")
	if _, err := file.WriteAt(append(line[:lineLength-1], '\n'), (d.epoch-1)*lineLength); err != nil {
		return err
	}
	return errors.Join(file.Sync(), vfs.OS{}.SyncDir(d.root))
}

func (d *Dir) lastEpoch() (int64, error) {
	size, err := freshSize(filepath.Join(d.root, epochsName))
	return (size + lineLength - 1) / lineLength, err
}

func (d *Dir) inherit() error {
	earlier, err := d.earlier()
	if err != nil {
		return err
	}
	from, temp := d.newestWhole(earlier), d.Engine()+vfs.TempSuffix
	_, err = os.Stat(d.engine(from))
	if errors.Is(err, fs.ErrNotExist) {
		err = os.Mkdir(temp, 0o700)
	} else {
		err = fork(d.engine(from), temp)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(temp))
	}
	// If a successor has deleted the original meanwhile, the copy may lack something.
	if err := d.Check(); err != nil {
		return err
	}
	if err := os.Rename(temp, d.Engine()); err != nil {
		return err
	}
	return vfs.OS{}.SyncDir(d.folder(d.epoch))
}

// Sweep deletes the files of earlier epochs. What it fails to delete does no harm.
func (d *Dir) Sweep() error {
	earlier, err := d.earlier()
	for _, epoch := range earlier {
		err = errors.Join(err, os.RemoveAll(d.folder(epoch)))
	}
	return errors.Join(err, os.RemoveAll(d.engine(0)))
}

// epochs lists those that have a folder, in order.
func (d *Dir) epochs() (epochs []int64, err error) {
	entries, err := os.ReadDir(d.root)
	for _, entry := range entries {
		digits, ours := strings.CutPrefix(entry.Name(), epochPrefix)
		if epoch, err := strconv.ParseInt(digits, 10, 64); ours && err == nil && epoch > 0 {
			epochs = append(epochs, epoch)
		}
	}
	slices.Sort(epochs)
	return epochs, err
}

func (d *Dir) earlier() ([]int64, error) {
	epochs, err := d.epochs()
	return slices.DeleteFunc(epochs, func(epoch int64) bool { return epoch >= d.epoch }), err
}

// newestWhole passes over epochs whose takeover did not finish. One that cannot be read is not among them.
func (d *Dir) newestWhole(epochs []int64) int64 {
	for _, epoch := range slices.Backward(epochs) {
		if _, err := os.Stat(d.engine(epoch)); !errors.Is(err, fs.ErrNotExist) {
			return epoch
		}
	}
	return 0
}

// Check fails for good once this node's epoch is not the last. Any goroutine may call it after TakeOver.
func (d *Dir) Check() error {
	if lost := d.lost.Load(); lost != nil {
		return *lost
	}
	last, err := d.lastEpoch()
	if err == nil && last != d.epoch {
		err = fmt.Errorf("another node has taken over: the epoch is %d, and this node's was %d", last, d.epoch)
	}
	if err != nil {
		return d.lose(err)
	}
	return nil
}
