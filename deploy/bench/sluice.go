package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sluicemq/sluice/internal/certs"
)

// listeners are the addresses of a node or a gateway.
type listeners struct {
	*process
	stomp, amqp, openWire, http string
}

func (b *broker) launchSluice(ctx context.Context, cpus string, args ...string) (l listeners, err error) {
	l = listeners{stomp: loopback(b.freePort()), amqp: loopback(b.freePort()), openWire: loopback(b.freePort()), http: loopback(b.freePort())}
	l.process, err = b.launch(ctx, cpus, nil, b.sluice, append(args, "--stomp", l.stomp, "--amqp", l.amqp, "--openwire", l.openWire, "--http", l.http)...)
	return l, err
}

func (l listeners) awaitReady(url string, trust *tls.Config) error {
	api := &http.Client{Timeout: time.Second, Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
	return l.await(func() bool {
		answer, err := api.Get(url + "/readyz")
		return err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusOK
	})
}

// route is a way to reach one node.
type route struct {
	gateway, passthrough, secure, webSocket, crossed, twoCores bool
}

func (r route) start(ctx context.Context, b *broker) error {
	cpus, args, cluster := b.cores.broker, []string{"node", "--data", "data"}, loopback(b.freePort())
	if r.twoCores && cpus != "" {
		cpus += "," + b.cores.spare
	}
	if r.gateway {
		args = append(args, "--cluster", cluster)
	}
	stomp, amqp, openWire, web := "stomp://", "amqp://", "tcp://", "http://"
	var trust *tls.Config
	if r.secure {
		file, err := b.certificate()
		if err != nil {
			return err
		}
		trust, err = certs.Files{CA: file}.Client()
		if err != nil {
			return err
		}
		args, b.flags = append(args, "--tls-cert", file), []string{"--tls-ca", file}
		stomp, amqp, openWire, web = "stomp+ssl://", "amqps://", "ssl://", "https://"
	}
	front, err := b.launchSluice(ctx, cpus, args...)
	b.flags = append(b.flags, "--url", web+front.http)
	if err == nil {
		err = front.awaitReady(web+front.http, trust)
	}
	if err == nil && r.gateway {
		front, err = b.launchSluice(ctx, b.cores.spare, "gateway", "--nodes", cluster, fmt.Sprint("--passthrough=", r.passthrough))
		if err == nil {
			err = front.awaitReady(web+front.http, trust)
		}
	}
	b.urls = byProtocol(stomp+front.stomp, amqp+front.amqp, openWire+front.openWire)
	if r.webSocket {
		b.urls = byProtocol("ws://"+front.http+"/ws", "amqp+ws://"+front.http+"/ws", "")
	} else if r.crossed {
		b.consumerURLs = byProtocol(amqp+front.amqp, stomp+front.stomp, amqp+front.amqp)
	}
	return err
}

// certificate makes a file with a self-signed certificate for loopback, and its key.
func (b *broker) certificate() (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	template := &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, 7), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	public, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	file, err := b.write("tls.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: public}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	return file, errors.Join(certErr, keyErr, err)
}

// startCluster has the producers on one node and the consumers on another.
func startCluster(ctx context.Context, b *broker) (err error) {
	peers := []string{loopback(b.freePort()), loopback(b.freePort()), loopback(b.freePort())}
	nodes := make([]listeners, len(peers))
	for i := 0; i < len(nodes) && err == nil; i++ {
		name := fmt.Sprint("n", i+1)
		nodes[i], err = b.launchSluice(ctx, b.cores.broker, "node", "--name", name, "--data", name, "--cluster", peers[i], "--peers", strings.Join(peers, ","))
	}
	for i := 0; i < len(nodes) && err == nil; i++ {
		err = nodes[i].awaitReady("http://"+nodes[i].http, nil)
	}
	b.urls = byProtocol("stomp://"+nodes[0].stomp, "amqp://"+nodes[0].amqp, "tcp://"+nodes[0].openWire)
	b.consumerURLs = byProtocol("stomp://"+nodes[1].stomp, "amqp://"+nodes[1].amqp, "tcp://"+nodes[1].openWire)
	b.flags = []string{"--url", nodes[0].http}
	return err
}
