package main

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/util/cert"
)

// streamIdleTimeout is a kubelet's. virtual-kubelet's own would end an exec after 30 quiet seconds.
const streamIdleTimeout = 4 * time.Hour

// openKubeletPort listens where the upper API server is to send logs and exec, and puts that address on the node.
func (s settings) openKubeletPort(node *corev1.Node) (net.Listener, error) {
	certificate, err := s.servingCertificate()
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file and --tls-private-key-file: %w", err)
	}
	// The handler verifies a client's certificate, since a client may have a token instead.
	listener, err := tls.Listen("tcp", s.kubeletAddress.String(),
		&tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequestClientCert})
	if err != nil {
		return nil, fmt.Errorf("--kubelet-address: %w", err)
	}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: s.kubeletAddress.Addr().String()}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(listener.Addr().(*net.TCPAddr).Port)
	return listener, nil
}

// servingCertificate is self-signed unless the flags name one, as a kubelet's is.
func (s settings) servingCertificate() (tls.Certificate, error) {
	if s.tlsCertFile != "" {
		return tls.LoadX509KeyPair(s.tlsCertFile, s.tlsKeyFile)
	}
	certificate, key, err := cert.GenerateSelfSignedCertKey(s.kubeletAddress.Addr().String(), nil, nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

// withUpperAuth lets a request through only if the upper cluster knows its sender, and allows it nodes/proxy on this node.
func (p *provider) withUpperAuth(handler http.Handler) (http.Handler, error) {
	authority, err := dynamiccertificates.NewDynamicCAContentFromFile("client-ca", p.clientCAFile)
	if err != nil {
		return nil, fmt.Errorf("--client-ca-file: %w", err)
	}
	auth, err := nodeutil.WebhookAuth(p.upper, p.node, func(config *nodeutil.WebhookAuthConfig) error {
		config.AuthnConfig.ClientCertificateCAContentProvider = authority
		return nil
	})
	return nodeutil.WithAuth(auth, handler), err
}
