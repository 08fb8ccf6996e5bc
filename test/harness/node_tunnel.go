package harness

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
)

// An API server does not serve nodes/proxy for a node with a loopback address. So with Options.NodeProxy it reaches its
// nodes through a tunnel, as that of a managed cluster does, and they have an address that only the tunnel knows.
const tunnelledAddress = "192.0.2.1"

const egressConfiguration = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}
`

// startTunnel returns the file that tells the API server about it. The tunnel leads only to this machine's loopback.
func (c *Cluster) startTunnel(dir string) (configuration string, err error) {
	socket, configuration := filepath.Join(dir, "tunnel"), filepath.Join(dir, "egress.yaml")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return "", err
	}
	b := c.newBackground()
	c.onStop(func() { _ = listener.Close() })
	b.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			b.Go(func() { tunnel(client) })
		}
	})
	return configuration, os.WriteFile(configuration, fmt.Appendf(nil, egressConfiguration, socket), 0o600)
}

// tunnel ends when either side does.
func tunnel(client net.Conn) {
	defer func() { _ = client.Close() }()
	request, err := http.ReadRequest(bufio.NewReader(client)) // Nothing follows it until it is answered.
	if err != nil || request.URL.Hostname() != tunnelledAddress {
		return
	}
	server, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", request.URL.Port()))
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (c *Cluster) nodeAddress() string {
	if c.options.NodeProxy {
		return tunnelledAddress
	}
	return "127.0.0.1"
}
