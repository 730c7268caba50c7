package budget

import "fmt"

// ShortageError refuses a claim.
type ShortageError struct{ Needed, Room int64 }

func (e *ShortageError) Error() string {
	return fmt.Sprintf("it needs %d MiB of disk space, and has room for %d MiB", e.Needed>>20+1, max(e.Room, 0)>>20)
}

// Room is how many bytes a new claim could have, and is negative by as much as the node is short already. Copies may go
// deep into the reserve, because the node that they come from may have done so too.
func (d *Disk) Room() int64 { return d.unclaimed() - d.claimed.Load() }

func (d *Disk) unclaimed() int64 {
	space := d.measure()
	return space.Free - space.Reserve/4 - d.ballast.missing(space)
}

// Claim is the room that a long copy has been promised and has yet to use. It belongs to one goroutine.
type Claim struct {
	disk *Disk
	left int64
}

// Claim promises room for a copy, so that several do not start which cannot all finish. Release must follow.
func (d *Disk) Claim(bytes int64) (*Claim, error) {
	if d == nil {
		return &Claim{}, nil
	}
	others := d.claimed.Add(bytes) - bytes
	if room := d.unclaimed() - others; bytes > room {
		d.claimed.Add(-bytes)
		return nil, &ShortageError{bytes, room}
	}
	return &Claim{d, bytes}, nil
}

// Write counts bytes as used.
func (c *Claim) Write(b []byte) (int, error) {
	c.give(int64(len(b)))
	return len(b), nil
}

// Release gives back what is left.
func (c *Claim) Release() { c.give(c.left) }

func (c *Claim) give(bytes int64) {
	bytes = min(bytes, c.left)
	if bytes > 0 {
		c.left -= bytes
		c.disk.claimed.Add(-bytes)
	}
}
