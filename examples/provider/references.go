package main

import (
	corev1 "k8s.io/api/core/v1"
)

// The kinds that a pod can name.
const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
)

// reference is a field of a pod that names a Secret or a ConfigMap.
type reference struct {
	kind string
	name *string
}

type references []reference

// referencesIn returns every such field. One that was left out would lead the lower pod to a stranger's object.
func referencesIn(spec *corev1.PodSpec) references {
	var all references
	for i := range spec.ImagePullSecrets {
		all.add(kindSecret, &spec.ImagePullSecrets[i].Name)
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for _, container := range containers {
			all.addEnvironment(container)
		}
	}
	for _, volume := range spec.Volumes {
		all.addVolume(volume.VolumeSource)
	}
	return all
}

func (r *references) add(kind string, name *string) {
	if *name != "" {
		*r = append(*r, reference{kind, name})
	}
}

func (r *references) addEnvironment(container corev1.Container) {
	for _, from := range container.EnvFrom {
		if from.SecretRef != nil {
			r.add(kindSecret, &from.SecretRef.Name)
		}
		if from.ConfigMapRef != nil {
			r.add(kindConfigMap, &from.ConfigMapRef.Name)
		}
	}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.SecretKeyRef != nil:
			r.add(kindSecret, &from.SecretKeyRef.Name)
		case from.ConfigMapKeyRef != nil:
			r.add(kindConfigMap, &from.ConfigMapKeyRef.Name)
		}
	}
}

func (r *references) addVolume(v corev1.VolumeSource) {
	switch {
	case v.Secret != nil:
		r.add(kindSecret, &v.Secret.SecretName)
	case v.ConfigMap != nil:
		r.add(kindConfigMap, &v.ConfigMap.Name)
	case v.Projected != nil:
		for _, source := range v.Projected.Sources {
			if source.Secret != nil {
				r.add(kindSecret, &source.Secret.Name)
			}
			if source.ConfigMap != nil {
				r.add(kindConfigMap, &source.ConfigMap.Name)
			}
		}
	case v.AzureFile != nil:
		r.add(kindSecret, &v.AzureFile.SecretName)
	default:
		if secret := driverSecret(v); secret != nil {
			r.add(kindSecret, &secret.Name)
		}
	}
}

// driverSecret returns the credentials of an inline volume, or nil.
func driverSecret(v corev1.VolumeSource) *corev1.LocalObjectReference {
	switch {
	case v.CSI != nil:
		return v.CSI.NodePublishSecretRef
	case v.CephFS != nil:
		return v.CephFS.SecretRef
	case v.Cinder != nil:
		return v.Cinder.SecretRef
	case v.FlexVolume != nil:
		return v.FlexVolume.SecretRef
	case v.ISCSI != nil:
		return v.ISCSI.SecretRef
	case v.RBD != nil:
		return v.RBD.SecretRef
	case v.ScaleIO != nil:
		return v.ScaleIO.SecretRef
	case v.StorageOS != nil:
		return v.StorageOS.SecretRef
	}
	return nil
}
