package datasource

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/grafana/grafana-plugin-sdk-go/backend/httpclient"
)

// settings say where the history is.
type settings struct {
	address string // The address holds no secret.
	direct  bool   // The address is ClickHouse's, not Sluice's.
	options clickhouse.Options
}

func readSettings(given backend.DataSourceInstanceSettings) (s settings, err error) {
	var plain struct{ Server string }
	if len(given.JSONData) > 0 {
		if err := json.Unmarshal(given.JSONData, &plain); err != nil {
			return s, fmt.Errorf("jsonData is malformed: %w", err)
		}
	}
	s.direct = plain.Server == "clickhouse"
	if !s.direct && cmp.Or(plain.Server, "sluice") != "sluice" {
		return s, fmt.Errorf("the server is %q: use sluice or clickhouse", plain.Server)
	}
	address, err := readURL(given.URL, s.direct)
	if err != nil {
		return s, err
	}
	secrets := given.DecryptedSecureJSONData
	s.address = address.String()
	s.options = clickhouse.Options{Addr: strings.Split(address.Host, ","), DialTimeout: 5 * time.Second}
	if address.Scheme != "clickhouse" {
		s.options.Protocol = clickhouse.HTTP
		s.options.HttpUrlPath = address.Path
	}
	if s.direct {
		s.options.Auth = clickhouse.Auth{Username: given.User, Password: secrets["password"]}
	} else {
		s.options.HttpUrlPath = strings.TrimSuffix(strings.TrimSuffix(address.Path, "/"), "/sql") + "/sql"
		if given.User != "" {
			// Over TLS the driver would log in with headers that only ClickHouse knows.
			login := base64.StdEncoding.EncodeToString([]byte(given.User + ":" + secrets["password"]))
			s.options.HttpHeaders = map[string]string{"Authorization": "Basic " + login}
		}
	}
	if address.Scheme == "https" || address.Query().Get("secure") == "true" {
		s.options.TLS, err = httpclient.GetTLSConfig(httpclient.Options{TLS: &httpclient.TLSOptions{
			CACertificate: secrets["tlsCACert"], ClientCertificate: secrets["tlsClientCert"], ClientKey: secrets["tlsClientKey"],
		}})
	}
	return s, err
}

// readURL never quotes the text, in which there may be a password.
func readURL(text string, direct bool) (*url.URL, error) {
	example := "http://sluice:8161"
	if direct {
		example = "http://clickhouse:8123 or clickhouse://clickhouse:9000"
	}
	address := parseURL(strings.TrimSpace(text))
	if address == nil {
		return nil, errors.New("the URL is missing or malformed: write it as " + example)
	}
	native := direct && address.Scheme == "clickhouse"
	switch {
	case !native && address.Scheme != "http" && address.Scheme != "https":
		return nil, fmt.Errorf("the URL starts with %s://: write it as %s", address.Scheme, example)
	case address.User != nil:
		return nil, errors.New("the URL holds a login, which every viewer could read: move it to User and Password")
	case address.RawQuery != "" && (!native || address.RawQuery != "secure=true"):
		return nil, errors.New("the URL has options: remove them, except secure=true after clickhouse://")
	}
	return address, nil
}

var urlParts = regexp.MustCompile(`^(\w+://(?:[^/?#]*@)?)([^/?#]+)(.*)$`)

// parseURL is url.Parse for a URL that may list several hosts, with commas between them. It returns nil for a malformed one.
func parseURL(text string) (address *url.URL) {
	parts := urlParts.FindStringSubmatch(text)
	if parts == nil {
		return nil
	}
	for host := range strings.SplitSeq(parts[2], ",") {
		var err error
		address, err = url.Parse(parts[1] + host + parts[3])
		if err != nil || address.Host == "" {
			return nil
		}
	}
	address.Host = parts[2]
	return address
}
