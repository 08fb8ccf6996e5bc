package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"github.com/tandem/tandem/syncer"
)

func (s settings) capacityOptions() *syncer.CapacityOptions {
	if !s.publishCapacity {
		return nil
	}
	return &syncer.CapacityOptions{Namespace: s.capacityNamespace}
}

func (s settings) placeholderOptions() *syncer.PlaceholderOptions {
	if s.placeholderImage == "" {
		return nil
	}
	return &syncer.PlaceholderOptions{Image: s.placeholderImage, Place: s.place}
}

// place takes the rules from the pod that would go down, so that the disks are made on a node where it can run.
func (s settings) place(_ context.Context, upper *corev1.Pod) (syncer.Placement, error) {
	lower := s.lowerPod(upper, upper.DeepCopy())
	requests, limits := resource.PodRequests(lower, resource.PodResourcesOptions{}), resource.PodLimits(lower, resource.PodResourcesOptions{})
	// A container without a limit adds to the request alone, and the placeholder has just one container.
	for name, limit := range limits {
		if limit.Cmp(requests[name]) < 0 {
			limits[name] = requests[name]
		}
	}
	return syncer.Placement{NodeSelector: lower.Spec.NodeSelector, RuntimeClassName: lower.Spec.RuntimeClassName, Requests: requests, Limits: limits}, nil
}
