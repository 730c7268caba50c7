// Package activemqxml turns ActiveMQ's activemq.xml into a Sluice config file: listeners, policies, declared
// destinations, users and rights. Whatever it does not carry over, it names in a Note.
package activemqxml

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"go.yaml.in/yaml/v3"
)

// MaxSize is the longest file that is read, in bytes.
const MaxSize = 16 << 20

// file is a Sluice config file.
type file struct {
	Name              string `yaml:"name,omitempty"`
	OpenWire          string `yaml:"openwire,omitempty"`
	STOMP             string `yaml:"stomp,omitempty"`
	AMQP              string `yaml:"amqp,omitempty"`
	HTTP              string `yaml:"http,omitempty"`
	AllowAnonymous    bool   `yaml:"allow-anonymous,omitempty"`
	TLSCert           string `yaml:"tls-cert,omitempty"`
	TLSKey            string `yaml:"tls-key,omitempty"`
	TLSClientCA       string `yaml:"tls-client-ca,omitempty"`
	RequireClientCert bool   `yaml:"require-client-cert,omitempty"`
	MaxMessageSize    string `yaml:"max-message-size,omitempty"`

	Policies []*entry `yaml:"policies,omitempty"`
	Users    []*user  `yaml:"users,omitempty"`
}

type importer struct {
	dir     string                     // It holds activemq.xml, and the files that this names.
	values  map[string]string          // They fill the placeholders.
	entries map[message.Address]*entry // They are out.Policies, by pattern.
	out     file
	notes   []Note
}

// Import reads an activemq.xml, and the files in dir that it names. The config file that it returns begins with the
// notes, as comments.
func Import(xml io.Reader, dir string) (config []byte, notes []Note, err error) {
	text, err := io.ReadAll(io.LimitReader(xml, MaxSize+1))
	if err != nil {
		return nil, nil, err
	}
	if len(text) > MaxSize {
		return nil, nil, fmt.Errorf("it is longer than %d MiB", MaxSize>>20)
	}
	document, err := parse(bytes.NewReader(text))
	if err != nil {
		return nil, nil, err
	}
	broker := document.first("broker")
	if broker == nil {
		return nil, nil, errors.New("it has no <broker> element: give ActiveMQ Classic's activemq.xml")
	}
	im := &importer{}
	im.dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, nil, err
	}
	im.readPlaceholders(document.children[0])
	if name := im.text(broker, "brokerName", ""); name != "localhost" {
		im.out.Name = name
	}
	im.importUsers(broker)
	im.importListeners(broker)
	im.importPolicies(broker)
	im.noteUnread(document)
	slices.SortStableFunc(im.notes, func(a, b Note) int { return cmp.Compare(a.Line, b.Line) })
	config, err = im.encode()
	return config, im.notes, err
}

func (im *importer) encode() ([]byte, error) {
	var out bytes.Buffer
	if len(im.notes) > 0 {
		out.WriteString("# Not carried over from activemq.xml, or still to do:\n")
		for _, n := range im.notes {
			fmt.Fprintf(&out, "#   %s\n", strings.Join(strings.Fields(n.String()), " "))
		}
		out.WriteString("\n")
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(im.out), encoder.Close())
	return out.Bytes(), err
}
