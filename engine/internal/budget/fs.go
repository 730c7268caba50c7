package budget

import "github.com/sluicemq/sluice/engine/internal/vfs"

// FS returns a file system whose every operation draws on the account.
func (a Account) FS(inner vfs.FS) vfs.FS {
	if a.disk == nil {
		return inner
	}
	return accountFS{a, inner}
}

// watched is Do for an operation that a working disk finishes soon. Copying and compacting sync whole files at
// once, which may take long on any disk.
func (a Account) watched(operation func() error) error {
	if a.purpose.waits() {
		a.disk.watchdog.pending.Add(1)
		defer a.disk.watchdog.pending.Add(-1)
	}
	return a.Do(operation)
}

type accountFS struct {
	account Account
	inner   vfs.FS
}

func (f accountFS) Open(path string) (vfs.File, error)   { return f.open(f.inner.Open, path) }
func (f accountFS) Create(path string) (vfs.File, error) { return f.open(f.inner.Create, path) }

func (f accountFS) open(open func(string) (vfs.File, error), path string) (vfs.File, error) {
	file := &accountFile{account: f.account}
	err := f.account.watched(func() (err error) {
		file.File, err = open(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (f accountFS) Rename(from, to string) error {
	return f.account.watched(func() error { return f.inner.Rename(from, to) })
}

func (f accountFS) Remove(path string) error {
	return f.account.Do(func() error { return f.inner.Remove(path) })
}

func (f accountFS) Link(from, to string) error {
	return f.account.Do(func() error { return f.inner.Link(from, to) })
}

func (f accountFS) MakeDir(path string) error {
	return f.account.watched(func() error { return f.inner.MakeDir(path) })
}

func (f accountFS) List(dir string) (sizes map[string]int64, err error) {
	err = f.account.Do(func() (err error) {
		sizes, err = f.inner.List(dir)
		return err
	})
	return sizes, err
}

func (f accountFS) SyncDir(dir string) error {
	return f.account.watched(func() error { return f.inner.SyncDir(dir) })
}

type accountFile struct {
	vfs.File
	account Account
}

func (f *accountFile) Write(offset int64, parts ...[]byte) error {
	return f.account.watched(func() error { return f.File.Write(offset, parts...) })
}

func (f *accountFile) Truncate(size int64) error {
	return f.account.watched(func() error { return f.File.Truncate(size) })
}

// Sync is never repeated, since the kernel drops what it has failed to store. A file system that reports a lack of
// space only now, as NFS may, is given some for the writer's next try.
func (f *accountFile) Sync() (err error) {
	_ = f.account.watched(func() error {
		err = f.File.Sync()
		return nil
	})
	f.account.disk.watchdog.syncs.Add(1)
	if outOfSpace(err) {
		f.account.draw(leftFree)
	}
	return err
}
