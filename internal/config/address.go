package config

import (
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// Listener is where a process accepts connections. Port 0 stands for a free one.
type Listener struct {
	Host string
	Port uint16
	// Optional marks an address that the user did not ask for. The process starts even if it cannot have it.
	Optional bool
}

func (l Listener) String() string { return net.JoinHostPort(l.Host, strconv.Itoa(int(l.Port))) }

// parseListener reads HOST:PORT, :PORT or PORT.
func parseListener(text string) (Listener, error) {
	address := text
	if !strings.Contains(text, ":") {
		address = ":" + text
	}
	host, port, _ := net.SplitHostPort(address) // Text that does not split has no port, and is refused below.
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return Listener{}, fmt.Errorf("%q is not an address: write HOST:PORT or PORT, with a port from 0 to 65535", text)
	}
	return Listener{Host: host, Port: uint16(number)}, nil
}

func parseOrigins(lists []string) ([]string, error) {
	origins := strings.FieldsFunc(strings.Join(lists, ","), isSeparator)
	for _, origin := range origins {
		if _, host, _ := strings.Cut(strings.TrimSuffix(origin, "/"), "://"); host == "" || strings.Contains(host, "/") {
			return nil, fmt.Errorf("%q is not an origin: write it like https://app.example.com or https://*.example.com", origin)
		}
	}
	return origins, nil
}

func isSeparator(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }

func parseHTTPURL(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The text is not repeated, because it may hold a password.
		return nil, fmt.Errorf("it is not a URL like %s", DefaultURL)
	}
	return u, nil
}
