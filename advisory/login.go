package advisory

// LoginFailedTopic reports refused logins. Only Sluice has it.
const LoginFailedTopic = "topic://" + Prefix + "LoginFailed"

// LoginFailed is the event on LoginFailedTopic.
const LoginFailed Kind = "login_failed"

// LoginInfo reports a refused login.
type LoginInfo struct {
	User  string // empty unless it exists
	Count int64  // includes the failures that came too fast to be reported one by one
}

const loginRoot = "LoginInfo"

func (l LoginInfo) element() element {
	return command(loginRoot, false, optional("userName", l.User), signed("count", l.Count))
}

func readLoginInfo(e element) LoginInfo {
	return LoginInfo{User: e.textOf("userName"), Count: e.signedOf("count")}
}
