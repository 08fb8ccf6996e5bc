package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/inspect"
)

// session is one run of the plugin.
type session struct {
	// notes gets what a script that reads out should not.
	out, notes io.Writer

	upper, lower        address
	timeout             time.Duration
	json, allNamespaces bool
	namespace, claim    string
	owner               string
	argument, account   string
	syncer              syncerSettings
	install             installing
	move                moving
}

// address chooses a cluster, as kubectl's flags do.
type address struct{ kubeconfig, context string }

func (a address) config() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = a.kubeconfig, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: a.context})
}

func (s *session) hasLower() bool { return s.lower != address{} }

func (s *session) addressOf(side inspect.Side) address {
	if side == inspect.Upper {
		return s.upper
	}
	return address{cmp.Or(s.lower.kubeconfig, s.upper.kubeconfig), s.lower.context}
}

func (s *session) connect(side inspect.Side) (c syncer.Cluster, err error) {
	if side == inspect.Lower && !s.hasLower() {
		return c, errors.New("name the lower cluster with --lower-kubeconfig or --lower-context")
	}
	config, err := s.addressOf(side).config().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return c, fmt.Errorf("no kubeconfig names the %s cluster: set KUBECONFIG, or see --help", side)
	} else if err != nil {
		return c, fmt.Errorf("the kubeconfig of the %s cluster: %w", side, err)
	}
	config.QPS, config.Burst, config.Timeout = 50, 300, s.timeout
	return clientsFor(config)
}

func clientsFor(config *rest.Config) (c syncer.Cluster, err error) {
	if c.Client, err = kubernetes.NewForConfig(config); err == nil {
		c.Dynamic, err = dynamic.NewForConfig(config)
	}
	return c, err
}

func (s *session) connectBoth() (upper, lower syncer.Cluster, err error) {
	if lower, err = s.connect(inspect.Lower); err == nil {
		upper, err = s.connect(inspect.Upper)
	}
	return upper, lower, err
}

// scope is the namespace to look in, or "" for all.
func (s *session) scope() (string, error) {
	if s.allNamespaces {
		return "", nil
	} else if s.namespace != "" {
		return s.namespace, nil
	}
	namespace, _, err := s.upper.config().Namespace()
	return namespace, err
}
