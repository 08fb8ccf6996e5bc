package harness

import (
	"context"
	"io"
	"net"
	"strings"
)

// connectPorts carries the only two kinds of connection that cross between the node's loopback and the machine's: the
// kubelet's to the API server, and the API server's to the kubelet. Each port has the same number on both sides.
func (n *Node) connectPorts() (kubeletPort int, err error) {
	b := n.cluster.newBackground()

	apiServer := strings.TrimPrefix(n.cluster.Config.Host, "https://")
	var inside net.Listener
	err = n.sandbox.inNetwork(func() (err error) {
		inside, err = net.Listen("tcp", apiServer)
		return err
	})
	if err != nil {
		return 0, err
	}
	b.forward(inside, func() (net.Conn, error) { return net.Dial("tcp", apiServer) })

	outside, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	b.forward(outside, func() (conn net.Conn, err error) {
		err = n.sandbox.inNetwork(func() (err error) {
			conn, err = net.Dial("tcp", outside.Addr().String())
			return err
		})
		return conn, err
	})
	return outside.Addr().(*net.TCPAddr).Port, nil
}

func (b *background) forward(listener net.Listener, dial func() (net.Conn, error)) {
	context.AfterFunc(b.ctx, func() { _ = listener.Close() })
	b.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := dial()
			if err != nil {
				_ = client.Close()
				continue
			}
			b.Go(func() { b.splice(client, server) })
		}
	})
}

// splice copies both ways, until both sides have finished or b stops.
func (b *background) splice(client, server net.Conn) {
	closeBoth := func() { _, _ = client.Close(), server.Close() }
	defer closeBoth()
	defer context.AfterFunc(b.ctx, closeBoth)()
	done := make(chan struct{}, 2)
	copyAll := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.(*net.TCPConn).CloseWrite()
		done <- struct{}{}
	}
	go copyAll(client, server)
	go copyAll(server, client)
	<-done
	<-done
}
