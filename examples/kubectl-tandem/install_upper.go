package main

import (
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tandem/tandem/syncer"
)

// upperManifest has what all syncers of a cluster share under fixed names, and what is this one's under its owner's.
func upperManifest(s *session) (manifest, error) {
	options, err := validOptions(s)
	if err != nil {
		return nil, err
	}
	if s.install.image == "" && !s.install.noDeployment {
		return nil, errors.New("--image is required")
	}
	if s.install.scheduleByCapacity && options.Capacity == nil {
		return nil, errors.New("--schedule-by-capacity needs --publish-capacity, or no new PVC would be scheduled to this syncer's nodes")
	}
	names := []string{"upper", "upper-leader-election"}
	if options.Projection != nil {
		names = append(names, "upper-projection")
	}
	if options.Capacity != nil {
		names = append(names, "upper-capacity")
	}
	if len(options.SnapshotClasses) > 0 {
		names = append(names, "upper-snapshots")
	}
	if !s.install.noDeployment {
		names = append(names, "syncer/deployment")
	}
	m, err := load(names...)
	if err != nil {
		return nil, err
	}
	for _, obj := range m {
		customize(obj, s)
	}
	if !s.install.noClasses {
		m = append(m, upperClasses(options, s.install.classNodes)...)
	}
	return m, nil
}

func customize(obj object, s *session) {
	owner := s.syncer.options.Owner
	rename := func() {
		obj.SetName(obj.GetName() + suffixFor(owner))
		obj.SetLabels(labelsFor(owner))
	}
	switch obj := obj.(type) {
	case *rbacv1.Role, *rbacv1.RoleBinding:
		switch obj.GetName() {
		case "tandem-syncer-lease":
			obj.SetNamespace(s.syncer.leaseNamespace)
		case "tandem-syncer-capacity":
			obj.SetNamespace(s.syncer.capacityNamespace)
		}
	case *storagev1.CSIDriver:
		if s.install.scheduleByCapacity {
			obj.Spec.StorageCapacity = new(true)
		}
	case *policyv1.PodDisruptionBudget:
		rename()
		obj.Spec.Selector.MatchLabels = labelsFor(owner)
	case *appsv1.Deployment:
		rename()
		obj.Spec.Selector.MatchLabels, obj.Spec.Template.Labels = labelsFor(owner), labelsFor(owner)
		pod := &obj.Spec.Template.Spec
		pod.TopologySpreadConstraints[0].LabelSelector.MatchLabels = labelsFor(owner)
		pod.Volumes[0].Secret.SecretName = secretName(owner)
		pod.Containers[0].Image = s.install.image
		pod.Containers[0].Args = append(pod.Containers[0].Args, s.syncer.args...)
	}
}

// upperClasses wait for a consumer, so that a disk is made where its pod goes. They keep the scheduler off the nodes that no
// syncer serves.
func upperClasses(options syncer.Options, sharedBy map[string]string) (m manifest) {
	nodes := nodeLabels(options)
	if len(sharedBy) > 0 {
		nodes = requirementsOf(sharedBy)
	}
	for _, name := range slices.Sorted(maps.Keys(options.Classes)) {
		if name == "" { // It stands for PVCs that have no class.
			continue
		}
		m = append(m, &storagev1.StorageClass{
			TypeMeta:             metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"},
			ObjectMeta:           metav1.ObjectMeta{Name: name},
			Provisioner:          syncer.StandInDriver,
			VolumeBindingMode:    new(storagev1.VolumeBindingWaitForFirstConsumer),
			AllowVolumeExpansion: new(true),
			AllowedTopologies:    []corev1.TopologySelectorTerm{{MatchLabelExpressions: nodes}},
		})
	}
	for _, name := range slices.Sorted(maps.Keys(options.SnapshotClasses)) {
		class := &unstructured.Unstructured{Object: map[string]any{"driver": syncer.StandInDriver, "deletionPolicy": "Delete"}}
		class.SetAPIVersion("snapshot.storage.k8s.io/v1")
		class.SetKind("VolumeSnapshotClass")
		class.SetName(name)
		m = append(m, class)
	}
	return m
}

// nodeLabels select the syncer's virtual nodes.
func nodeLabels(options syncer.Options) []corev1.TopologySelectorLabelRequirement {
	if len(options.Nodes) == 0 {
		return requirementsOf(options.NodeSelector)
	}
	names := slices.Compact(slices.Sorted(slices.Values(options.Nodes)))
	return []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelHostname, Values: names}}
}

func requirementsOf(labels map[string]string) (all []corev1.TopologySelectorLabelRequirement) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		all = append(all, corev1.TopologySelectorLabelRequirement{Key: key, Values: []string{labels[key]}})
	}
	return all
}
