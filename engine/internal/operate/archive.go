package operate

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/datadir"
)

// A backup is a line of magic, an admin.Backup as a line of JSON, and the shards' snapshots cut into blocks, which
// interleave so that no shard waits for another. Each block has its shard, its length, and a checksum of it and of
// all the blocks before. An empty block ends the backup.
const (
	magic     = "sluice backup\n"
	blockSize = 256 << 10
	blockHead = 12
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	be         = binary.BigEndian

	errDamaged = errors.New("the backup is damaged: use another copy")
	errShort   = errors.New("the backup ends too soon: it was cut off while it was made or copied")
)

// WriteArchive joins the snapshots of all shards.
func WriteArchive(w io.Writer, about admin.Backup, snapshots []io.Reader) error {
	about.Format = datadir.Format
	about.Shards = len(snapshots)
	head, _ := json.Marshal(about) // plain data
	_, failure := fmt.Fprintf(w, "%s%s\n", magic, head)
	var mu sync.Mutex
	var sum uint32
	put := func(shard int, block []byte, err error) bool {
		mu.Lock()
		defer mu.Unlock()
		failure = errors.Join(failure, err)
		if failure == nil {
			be.PutUint32(block, uint32(shard))
			be.PutUint32(block[4:], uint32(len(block)-blockHead))
			sum = checksum(sum, block[:8], block[blockHead:])
			be.PutUint32(block[8:], sum)
			_, failure = w.Write(block)
		}
		return failure == nil
	}
	var copying sync.WaitGroup
	for shard, snapshot := range snapshots {
		copying.Go(func() {
			for block := make([]byte, blockHead+blockSize); ; {
				n, err := snapshot.Read(block[blockHead:])
				if n > 0 && !put(shard, block[:blockHead+n], nil) || err == io.EOF || err != nil && !put(shard, nil, err) {
					return
				}
			}
		})
	}
	copying.Wait()
	put(0, make([]byte, blockHead), nil)
	return failure
}

func checksum(sum uint32, head, data []byte) uint32 {
	return crc32.Update(crc32.Update(sum, castagnoli, head), castagnoli, data)
}

// Archive reads a backup.
type Archive struct {
	admin.Backup
	from *bufio.Reader
}

// OpenArchive reads what a backup says about itself.
func OpenArchive(from io.Reader) (*Archive, error) {
	a := &Archive{from: bufio.NewReader(from)}
	if line, _ := a.from.ReadSlice('\n'); string(line) != magic {
		return nil, errors.New("this is not a backup that `sluice backup` made")
	}
	switch line, err := a.from.ReadSlice('\n'); {
	case err != nil:
		return nil, errShort
	case json.Unmarshal(line, &a.Backup) != nil || a.Shards < 1 || a.Shards > 1<<12:
		return nil, errDamaged
	case a.Format > datadir.Format:
		return nil, fmt.Errorf("the backup has format %d, and this release reads up to %d: restore it with a newer release", a.Format, datadir.Format)
	}
	return a, nil
}

// Read checks each block and hands it over, until the backup ends.
func (a *Archive) Read(take func(shard int, data []byte) error) error {
	var head [blockHead]byte
	var sum uint32
	for buffer := make([]byte, blockSize); ; {
		if _, err := io.ReadFull(a.from, head[:]); err != nil {
			return cutShort(err)
		}
		shard, size := int(be.Uint32(head[:])), be.Uint32(head[4:])
		if shard >= a.Shards || size > blockSize {
			return errDamaged
		}
		if _, err := io.ReadFull(a.from, buffer[:size]); err != nil {
			return cutShort(err)
		}
		sum = checksum(sum, head[:8], buffer[:size])
		if sum != be.Uint32(head[8:]) {
			return errDamaged
		}
		if size == 0 {
			return nil
		}
		if err := take(shard, buffer[:size]); err != nil {
			return err
		}
	}
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errShort
	}
	return err
}
