package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer"
)

func (s settings) capacityOptions() *syncer.CapacityOptions {
	if !s.publishCapacity {
		return nil
	}
	return &syncer.CapacityOptions{Namespace: s.capacityNamespace}
}

// placeholderOptions has Place even without the flag, since clones and restores always get placeholders.
func (s settings) placeholderOptions() *syncer.PlaceholderOptions {
	return &syncer.PlaceholderOptions{Image: s.placeholderImage, Place: s.place, DataSourcesOnly: s.placeholderImage == ""}
}

// place takes the rules from the pod that would go down. By default a placeholder has the upper pod's tolerations, which the
// lower pod lacks, and could have a disk made on a tainted node where that pod can never run.
func (s settings) place(_ context.Context, upper *corev1.Pod) (syncer.Placement, error) {
	lower := s.lowerPod(upper, upper.DeepCopy())
	return syncer.Placement{Labels: upper.Labels, NodeSelector: lower.Spec.NodeSelector, RuntimeClassName: lower.Spec.RuntimeClassName}, nil
}
