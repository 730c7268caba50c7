package access

import "net"

// IsLoopback reports whether a host is this machine, to which a secret may go unencrypted.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
