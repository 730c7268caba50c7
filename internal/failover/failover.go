// Package failover reads the lists that Sluice takes wherever it takes a server's address, and tries them in turn.
package failover

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

var (
	// ownColons are the parts of one address that may have colons besides its port's: scheme, login and IPv6 host.
	ownColons = regexp.MustCompile(`^\w+://|[^/@]*@|\[[^\]]*\]`)
	// joinedByColon finds a colon after a port, or a second scheme, in what remains.
	joinedByColon = regexp.MustCompile(`^[^/?:]*:\d+:|^[^?]*:[a-z]+://`)
)

// Split reads addresses separated by commas, semicolons or spaces, or written failover:(a,b). Its errors do not
// repeat the list, which may hold a password.
func Split(list string) ([]string, error) {
	list = strings.TrimSpace(list)
	if inner, ok := strings.CutPrefix(list, "failover:"); ok && (inner == "" || !unicode.IsDigit(rune(inner[0]))) {
		list = strings.TrimPrefix(inner, "//")
		if inner, ok := strings.CutPrefix(list, "("); ok {
			list, ok = strings.CutSuffix(inner, ")")
			if !ok {
				return nil, errors.New("a failover list must end with its closing bracket, and takes no options: write failover:(a,b)")
			}
		}
	}
	addresses := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
	if len(addresses) == 0 {
		return nil, errors.New("the list has no address in it")
	}
	for _, address := range addresses {
		if joinedByColon.MatchString(ownColons.ReplaceAllString(address, "")) {
			return nil, errors.New(`the addresses are joined with a colon, which already marks a port: separate them with commas, not colons ("a:1,b:1")`)
		}
	}
	return addresses, nil
}

// Parse is Split for several lists, with each address read by parse.
func Parse[T any](lists []string, parse func(string) (T, error)) (all []T, err error) {
	for _, list := range lists {
		addresses, err := Split(list)
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			parsed, err := parse(address)
			if err != nil {
				return nil, err
			}
			all = append(all, parsed)
		}
	}
	return all, nil
}

type next struct{ error }

func (n next) Unwrap() error { return n.error }

// Next marks a failure that another server might not have. It leaves nil as it is.
func Next(err error) error {
	if err == nil {
		return nil
	}
	return next{err}
}

// Unreachable is Next for an HTTP request that got no answer.
func Unreachable(server *url.URL, err error, advice string) error {
	return Next(fmt.Errorf("nothing answers at %s (%w): %s, or point --url at it", server.Redacted(), cmp.Or(errors.Unwrap(err), err), advice))
}

// Try calls try for each server until one does not fail with Next. It always starts from the first, so a server
// is used again once it is back.
func Try[T any](servers []T, try func(T) error) error {
	var failures []error
	for _, server := range servers {
		err := try(server)
		if _, passed := errors.AsType[next](err); !passed {
			return err
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
