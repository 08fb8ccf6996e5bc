package harness

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
)

// Proxy is a TCP proxy on loopback in front of an API server. A test cuts it to make the cluster unreachable for the
// clients that go through it, and for them alone.
type Proxy struct {
	t       testing.TB
	cluster *Cluster
	address string

	mu  sync.Mutex
	cut func() // nil while the proxy is cut.
}

// Proxy starts a proxy that lasts as long as the test.
func (c *Cluster) Proxy(t testing.TB) *Proxy {
	t.Helper()
	p := &Proxy{t: t, cluster: c}
	p.address = p.listen("127.0.0.1:0")
	t.Cleanup(p.Cut)
	return p
}

// Config returns a copy of one of the cluster's configs that goes through the proxy.
func (p *Proxy) Config(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Host = "https://" + p.address
	return config
}

// Kubeconfig returns the path of a kubeconfig file for Config(config).
func (p *Proxy) Kubeconfig(config *rest.Config) string {
	p.t.Helper()
	path, err := p.cluster.WriteKubeconfig(p.Config(config))
	if err != nil {
		p.t.Fatal(err)
	}
	return path
}

// Cut drops the open connections and refuses new ones. Once it returns, no further byte passes.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cut != nil {
		p.cut()
		p.cut = nil
	}
}

// Restore accepts connections again, on the same address.
func (p *Proxy) Restore() {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cut == nil {
		p.listen(p.address)
	}
}

func (p *Proxy) listen(address string) string {
	p.t.Helper()
	var listener net.Listener
	Eventually(p.t, "the proxy's port", func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { forward(ctx, client, strings.TrimPrefix(p.cluster.Config.Host, "https://")) })
		}
	})
	p.cut = func() {
		_ = listener.Close()
		cancel()
		running.Wait()
	}
	return listener.Addr().String()
}

// forward copies both ways until either side hangs up or ctx ends.
func forward(ctx context.Context, client net.Conn, target string) {
	server, err := (&net.Dialer{}).DialContext(ctx, "tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		hangUp()
	}
	var pipes sync.WaitGroup
	pipes.Go(func() { pipe(server, client) })
	pipes.Go(func() { pipe(client, server) })
	<-ctx.Done()
	_, _ = client.Close(), server.Close()
	pipes.Wait()
}
