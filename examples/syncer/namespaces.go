package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tandem/tandem/syncer"
)

// namespaces say which upper namespaces are served, and where each goes.
type namespaces struct {
	only, skipped []string
	// mapped may have the key "*", for all others.
	mapped map[string]string
}

func (n namespaces) applyTo(o *syncer.Options) error {
	names := slices.Concat(n.only, n.skipped)
	for upper, lower := range n.mapped {
		if names = append(names, lower); upper != "*" {
			names = append(names, upper)
		}
	}
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("%q is not the name of a namespace", name)
		}
	}
	if len(n.only) > 0 && len(n.skipped) > 0 {
		return errors.New("--namespace and --skip-namespace exclude each other")
	}
	o.ServeNamespace = func(upper string) bool {
		if len(n.only) > 0 {
			return slices.Contains(n.only, upper)
		}
		return upper != metav1.NamespaceSystem && !slices.Contains(n.skipped, upper)
	}
	o.MapNamespace = func(upper string) string { return cmp.Or(n.mapped[upper], n.mapped["*"], upper) }
	return nil
}
