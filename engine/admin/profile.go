package admin

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"
)

const (
	// ProfilesPath is where profiles are served.
	ProfilesPath = "/api/v1/profiles"
	// DefaultProfile is in every cluster, and cannot be deleted.
	DefaultProfile = "default"
	// MaxProfileSize is the most bytes in one version of a profile.
	MaxProfileSize = 256 << 10
)

// ErrNoProfile marks a request for a profile, or a version of one, that the cluster lacks.
var ErrNoProfile = errors.New("the cluster has no profile")

var profileName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// CheckProfileName refuses a name that could not also be a file's.
func CheckProfileName(name string) error {
	if !profileName.MatchString(name) {
		return fmt.Errorf("%.80q is no name for a profile: use up to 64 letters, digits, dots, dashes and underscores, beginning with a letter or a digit", name)
	}
	return nil
}

// Profile is one version of a named config file.
type Profile struct {
	Name    string    `json:"name"`
	Version int       `json:"version"`
	Time    time.Time `json:"time,omitzero"` // It is zero for the first version of the default profile.
	Bytes   int       `json:"bytes"`
	// Restores is the version that a rollback copied, or zero.
	Restores int    `json:"restores,omitempty"`
	Text     string `json:"text,omitempty"` // Only the answer to Get has it.
}

// Process is a node or a gateway that is registered under a profile.
type Process struct {
	ID      string `json:"id"` // It is new at each start.
	Name    string `json:"name"`
	Command string `json:"command"`
	Profile string `json:"profile"`
	// Version is the one that it has taken, or zero while it runs on its local copy.
	Version int  `json:"version"`
	Once    bool `json:"once,omitempty"` // The process takes no later versions.
	// RestartRequired lists the settings that have changed and cannot apply live.
	RestartRequired []string `json:"restart_required,omitempty"`
	Problem         string   `json:"problem,omitempty"` // It says why the process is not on the cluster's version.
}

// ProfileOp is something to do with profiles.
type ProfileOp string

// Each operation but Delete gives the same answer when it is repeated.
const (
	List     ProfileOp = "list"    // It returns the newest version of each profile, and the processes.
	Get      ProfileOp = "get"     // It returns one version, or for zero the newest.
	History  ProfileOp = "history" // It returns the versions that are kept, oldest first.
	Put      ProfileOp = "put"     // Text becomes the newest version, unless it is that already.
	Rollback ProfileOp = "rollback"
	Delete   ProfileOp = "delete"
)

// ProfileRequest is an operation with its arguments.
type ProfileRequest struct {
	Op      ProfileOp
	Name    string
	Version int
	Text    string
}

// ProfileAnswer is the result of any operation.
type ProfileAnswer struct {
	Profiles  []Profile `json:"profiles"`
	Processes []Process `json:"processes,omitempty"`
	Unchanged bool      `json:"unchanged,omitempty"` // Put or Rollback made no new version.
}

// Profiles is a way to a cluster's profiles.
type Profiles interface {
	Profiles(context.Context, ProfileRequest) (ProfileAnswer, error)
}
