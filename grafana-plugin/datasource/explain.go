package datasource

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// ClickHouse's codes for errors that the settings can mend.
const (
	unknownTable         = 60
	unknownDatabase      = 81
	accessDenied         = 497
	authenticationFailed = 516
)

// explain turns what the driver reports into the cause and the way out.
func (s settings) explain(err error) string {
	if exception, ok := errors.AsType[*clickhouse.Exception](err); ok {
		return s.explainException(exception)
	}
	if refused, ok := errors.AsType[*clickhouse.HTTPError](err); ok {
		return s.explainStatus(refused)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Sprintf("the certificate of %s is not trusted (%v): set the CA certificate", s.address, untrusted.Err)
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		advice := "check the URL"
		if !s.direct {
			advice += ", and Sluice's --http, without which it listens only on its own machine"
		}
		return fmt.Sprintf("%s cannot be reached from Grafana's server (%v): %s", s.address, failed.Err, advice)
	}
	return err.Error()
}

func (s settings) explainException(exception *clickhouse.Exception) string {
	switch exception.Code {
	case authenticationFailed:
		return "ClickHouse refuses the login: check User and Password"
	case unknownDatabase:
		return fmt.Sprintf("%s has no history (%s): start a collector with --clickhouse set to it", s.address, exception.Message)
	case accessDenied:
		return exception.Message + ": the user needs SELECT on sluice.*"
	}
	message, _, _ := strings.Cut(exception.Message, " (version ")
	return message
}

func (s settings) explainStatus(refused *clickhouse.HTTPError) string {
	said := refused.Err.Error()
	if body, err := strconv.Unquote(strings.TrimPrefix(said, "response body: ")); err == nil {
		said = strings.TrimSpace(body)
	}
	var wrapped struct{ Error string }
	if json.Unmarshal([]byte(said), &wrapped) == nil {
		said = wrapped.Error
	}
	switch name, _, isWrongName := strings.Cut(said, " is not a name of this server"); {
	case isWrongName:
		return fmt.Sprintf("%s does not answer to the name %s: start Sluice with --http-hosts %[2]s, or put its IP address in the URL", s.address, name)
	case refused.StatusCode == http.StatusUnauthorized:
		return s.address + " refuses the login: check User and Password"
	case refused.StatusCode == http.StatusNotFound && !s.direct:
		return s.address + " keeps no history: use the HTTP address of `sluice up` or `sluice collect`, or choose ClickHouse as the server"
	case strings.Contains(said, `format "Native"`):
		return s.address + " reaches its ClickHouse by the native protocol and cannot relay to Grafana: choose ClickHouse as the server"
	}
	return fmt.Sprintf("%s answers %d: %s", s.address, refused.StatusCode, said)
}
