// Package redirect keeps an HTTP client from taking a redirected request for one that was carried out.
package redirect

import (
	"cmp"
	"fmt"
	"net/http"
)

// KeepMethod fails a request that meets a 301, 302 or 303, unless it is a GET. A client would otherwise repeat it
// as a GET without its body, and report the success of that. A 307 or 308 keeps both, and is followed.
type KeepMethod struct {
	Next http.RoundTripper // Nil stands for the default transport.
}

// RoundTrip names only the scheme and host of the new address, since the rest may hold a secret.
func (k KeepMethod) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := cmp.Or(k.Next, http.DefaultTransport).RoundTrip(request)
	if err != nil || request.Method == http.MethodGet || response.StatusCode < http.StatusMovedPermanently || response.StatusCode > http.StatusSeeOther {
		return response, err
	}
	defer response.Body.Close()
	target := "another address"
	if location, err := response.Location(); err == nil {
		target = "an address at " + location.Scheme + "://" + location.Host
	}
	return nil, fmt.Errorf("it redirects the %s to %s (%s), which would lose its content: use the final address", request.Method, target, response.Status)
}
