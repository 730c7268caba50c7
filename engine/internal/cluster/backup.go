package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/operate"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/internal/vfs"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/audit"
	"github.com/sluicemq/sluice/internal/backoff"
)

// A backup has a stream to each shard's leader, and takes them all through three steps together: stop taking
// input, fix a snapshot, go on. No shard acts between the first snapshot and the last, so they show one moment.
// The snapshots are copied after that.
const (
	forBackups wire.Purpose = "backup"
	// stillPatience bounds how long a backup may keep clients waiting.
	stillPatience = 5 * time.Second
)

type backupStep struct {
	Shard   link.ShardID
	Alone   bool // There is no other shard, so this one need not pause.
	Bytes   int64
	Failure string
}

// Backup implements admin.Backups.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	overview, err := c.Broker().Overview(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(audit.With(ctx, nil)) // The shards change nothing, and may outlast the request's record.
	defer cancel()
	streams := make([]net.Conn, max(overview.Shards, len(c.watcher.currentRoster().Shards)))
	for id := range streams {
		streams[id], err = c.dialBackup(ctx, link.ShardID(id))
		if err != nil {
			return unreachable{err}
		}
		context.AfterFunc(ctx, func() { _ = streams[id].Close() })
	}
	about := admin.Backup{Broker: overview.Broker, Time: time.Now().UnixMilli()}
	for range 3 {
		bytes, err := stepAll(streams)
		about.Bytes += bytes
		if err != nil {
			return unreachable{fmt.Errorf("the backup could not begin, and is worth another try: %w", err)}
		}
	}
	var snapshots []io.Reader
	for _, stream := range streams {
		snapshots = append(snapshots, httputil.NewChunkedReader(stream)) // Chunks tell the end of a snapshot from a broken stream.
	}
	return operate.WriteArchive(w, about, snapshots)
}

func (c *Client) dialBackup(ctx context.Context, id link.ShardID) (conn net.Conn, err error) {
	err = c.withLeader(ctx, id, requestPatience, func(trying, _ context.Context, address string) (err error) {
		if address != inProcess {
			conn, err = c.watcher.dial(trying, address, forBackups)
			return err
		}
		var theirs net.Conn
		conn, theirs = net.Pipe()
		go c.local.serveBackup(ctx, theirs, wire.Greeting{}) // It runs until conn is closed.
		return nil
	})
	return conn, err
}

func stepAll(streams []net.Conn) (bytes int64, err error) {
	answers := make([]backupStep, len(streams))
	var steps errgroup.Group
	for id, stream := range streams {
		steps.Go(func() error {
			_ = stream.SetDeadline(time.Now().Add(6 * requestPatience)) // If this fails, so does the write.
			err := wire.Ask(stream, backupStep{Shard: link.ShardID(id), Alone: len(streams) == 1}, &answers[id])
			if err == nil && answers[id].Failure != "" {
				err = fmt.Errorf("shard %d: %s", id, answers[id].Failure)
			}
			return errors.Join(err, stream.SetDeadline(time.Time{}))
		})
	}
	err = steps.Wait()
	for _, a := range answers {
		bytes += a.Bytes
	}
	return bytes, err
}

func (n *Node) serveBackup(ctx context.Context, conn net.Conn, _ wire.Greeting) {
	defer conn.Close()
	var step backupStep
	if wire.Receive(conn, &step) != nil {
		return
	}
	held, err := n.slots.held(step.Shard)
	if err == nil {
		copying, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		context.AfterFunc(copying, func() { _ = conn.Close() })
		go n.giveWay(copying, held, stop)
		if failure := backUp(copying, conn, held, step.Alone); failure != nil {
			err = cmp.Or(context.Cause(copying), failure)
		}
	}
	if err != nil {
		n.config.Log.Warn("a backup was not finished", "shard", step.Shard, "reason", err)
		_ = wire.Send(conn, backupStep{Failure: err.Error()}) // In the midst of a snapshot, this breaks the stream, as it should.
	}
}

// giveWay ends a backup that keeps a nearly full disk from being freed.
func (n *Node) giveWay(ctx context.Context, held *shard.Shard, stop context.CancelCauseFunc) {
	for backoff.Sleep(ctx, reportEvery, nil) {
		if n.config.Disk.Level() >= budget.Low && held.Status().Withheld {
			stop(errors.New("the disk is nearly full, and the backup kept space from being freed: make it again"))
		}
	}
}

func backUp(ctx context.Context, conn net.Conn, held *shard.Shard, alone bool) (err error) {
	var still dispatch.Stillness
	patience := stillPatience
	if alone {
		patience = 0
	}
	if err := held.Transact(ctx, func(l *dispatch.Leader) { still = l.KeepStill(patience.Milliseconds()) }); err != nil {
		return err
	}
	release := func() error {
		kept := make(chan bool, 1)
		err := held.Transact(context.WithoutCancel(ctx), func(l *dispatch.Leader) { kept <- l.GoOn(still) })
		if err == nil && !<-kept && !alone {
			err = errors.New("its leader changed, or another shard took too long")
		}
		return err
	}
	defer func() { _ = release() }()
	if err := wire.Ask(conn, backupStep{}, &backupStep{}); err != nil {
		return err
	}
	snapshot := httputil.NewChunkedWriter(conn)
	err = held.Backup(ctx, snapshot, func(size int64) error {
		if err := wire.Ask(conn, backupStep{Bytes: size}, &backupStep{}); err != nil {
			return err
		} else if err := release(); err != nil {
			return err
		}
		return wire.Send(conn, backupStep{})
	})
	if err != nil {
		return err
	}
	return snapshot.Close()
}

// Restore fills an empty directory from a backup. Its node is the only member of a new cluster, with all the shards.
func Restore(dir, name string, archive *operate.Archive, progress func(bytes int)) error {
	d, err := openDirectory(dir, vfs.OS{})
	if err != nil {
		return err
	}
	self := placement.Member{ID: d.identity.Node, Name: name}
	r := placement.NewRoster(newID(), []placement.Member{self}, 0, archive.Shards-1)
	if len(r.Shards) != archive.Shards {
		return fmt.Errorf("one node cannot hold the backup's %d shards", archive.Shards)
	}
	var shards errgroup.Group
	var feeds []*io.PipeWriter
	for id := range r.ShardIDs() {
		snapshot, feed := io.Pipe()
		feeds = append(feeds, feed)
		shards.Go(func() error {
			err := replica.Restore(d.path(id), placement.Holder{Member: self, Replica: r.Replica(id, self.ID)}.AsReplica(), snapshot, state.CatalogKey(dispatch.RosterKey))
			_ = snapshot.CloseWithError(err) // It never fails.
			return err
		})
	}
	err = archive.Read(func(shard int, data []byte) error {
		progress(len(data))
		_, err := feeds[shard].Write(data)
		return err
	})
	for _, feed := range feeds {
		_ = feed.CloseWithError(err) // It never fails.
	}
	if failed := shards.Wait(); err != nil || failed != nil {
		return cmp.Or(err, failed)
	}
	return d.holdAll(r)
}
