# The settings are in /usr/share/doc/sluice/configuration.md. `systemctl reload sluice` applies policies,
# users and alerts; the others need `systemctl restart sluice`.

# To take clients from other machines, first run `sluice user add NAME --admin`, and then set these.
# OpenWire (61616), AMQP (5672) and HTTP (8161) listen on the host of STOMP.
# stomp: 0.0.0.0:61613
# tls-cert: /etc/sluice/cert.pem
# tls-key: /etc/sluice/key.pem
