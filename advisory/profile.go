package advisory

// ProfileTopic reports on profiles and on the processes that run on them. Only Sluice has it.
const ProfileTopic = "topic://" + Prefix + "Profile"

// The headers that repeat the fields of a ProfileInfo, for selectors.
const (
	HeaderProfile = "sluiceProfile"
	HeaderEvent   = "sluiceEvent"
)

// The events on ProfileTopic.
const (
	ProfileChanged      Kind = "profile_changed"
	ProfileDeleted      Kind = "profile_deleted"
	ProcessRegistered   Kind = "process_registered"
	ProcessDeregistered Kind = "process_deregistered"
	RestartRequired     Kind = "restart_required"
)

// ProfileInfo reports what has happened to a profile, or to a process on it. It never has a setting's value.
type ProfileInfo struct {
	Event   Kind
	Profile string
	Version int64

	Process, Command string // its name, and "node" or "gateway"
	Keys             string // of the settings that need a restart, with commas between
	Reason           string // for a deregistration
}

const profileRoot = "ProfileInfo"

func (p ProfileInfo) element() element {
	return command(profileRoot, false, text("event", string(p.Event)), text("profile", p.Profile), signed("version", p.Version),
		optional("process", p.Process), optional("command", p.Command), optional("keys", p.Keys), optional("reason", p.Reason))
}

func readProfileInfo(e element) ProfileInfo {
	return ProfileInfo{
		Event: Kind(e.textOf("event")), Profile: e.textOf("profile"), Version: e.signedOf("version"),
		Process: e.textOf("process"), Command: e.textOf("command"), Keys: e.textOf("keys"), Reason: e.textOf("reason"),
	}
}
