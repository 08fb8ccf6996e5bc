package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const byNeed = "need"

// original is a Secret or a ConfigMap that a pod names.
type original struct {
	kind string
	name cache.ObjectName
}

func (n original) String() string { return n.kind + " " + n.name.String() }

// needsOf returns what must be copied for an upper pod, which may be nil.
func (s settings) needsOf(upper *corev1.Pod) (needs []original) {
	if upper == nil || !s.runsHere(upper) {
		return nil
	}
	spec := upper.Spec.DeepCopy()
	dropCredentials(spec)
	for _, ref := range referencesIn(spec) {
		if n := (original{ref.kind, cache.NewObjectName(upper.Namespace, *ref.name)}); !slices.Contains(needs, n) {
			needs = append(needs, n)
		}
	}
	return needs
}

// copyNeeds comes before a lower pod is created, since a container reads its environment only as it starts.
func (p *provider) copyNeeds(ctx context.Context, upper *corev1.Pod) error {
	for _, n := range p.needsOf(upper) {
		if err := p.copiers[n.kind].sync(ctx, n.name); err != nil {
			return fmt.Errorf("%s: %w", n, err)
		}
	}
	return nil
}

// copyReferences keeps the copies of Secrets and ConfigMaps up to date, and deletes each after its last pod.
func (p *provider) copyReferences() error {
	upper, lower := p.upperInformers.Core().V1(), p.lowerInformers.Core().V1()
	return errors.Join(
		addCopier(p, kindSecret, upper.Secrets().Informer(), &copier[*corev1.Secret]{
			client: func(namespace string) typedClient[*corev1.Secret] { return p.lower.CoreV1().Secrets(namespace) },
			copies: lower.Secrets().Informer(),
			want:   p.wantSecret,
			same:   func(a, b *corev1.Secret) bool { return a.Type == b.Type && equality.Semantic.DeepEqual(a.Data, b.Data) },
		}),
		addCopier(p, kindConfigMap, upper.ConfigMaps().Informer(), &copier[*corev1.ConfigMap]{
			client: func(namespace string) typedClient[*corev1.ConfigMap] { return p.lower.CoreV1().ConfigMaps(namespace) },
			copies: lower.ConfigMaps().Informer(),
			want:   p.wantConfigMap,
			same: func(a, b *corev1.ConfigMap) bool {
				return equality.Semantic.DeepEqual(a.Data, b.Data) && equality.Semantic.DeepEqual(a.BinaryData, b.BinaryData)
			},
		}),
		upper.Pods().Informer().AddIndexers(cache.Indexers{byNeed: func(obj any) (keys []string, _ error) {
			for _, n := range p.needsOf(obj.(*corev1.Pod)) {
				keys = append(keys, n.String())
			}
			return keys, nil
		}}),
		onChange(upper.Pods().Informer(), func(before, after *corev1.Pod) {
			still := p.needsOf(after)
			for _, n := range p.needsOf(before) {
				if !slices.Contains(still, n) {
					p.copiers[n.kind].wake(n.name)
				}
			}
		}))
}

func (p *provider) needed(n original) bool {
	pods, _ := p.upperInformers.Core().V1().Pods().Informer().GetIndexer().IndexKeys(byNeed, n.String())
	return len(pods) > 0
}

// wantSecret reads live, as wantConfigMap does: the informer may lack a change that was made just before the pod.
func (p *provider) wantSecret(ctx context.Context, name cache.ObjectName) (*corev1.Secret, error) {
	if !p.needed(original{kindSecret, name}) {
		return nil, nil
	}
	upper, err := p.upper.CoreV1().Secrets(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	// A kubelet looks only at the type of a pull secret. With another, the lower cluster might fill in a token of its own.
	lower := &corev1.Secret{Type: corev1.SecretTypeOpaque, Data: upper.Data}
	if upper.Type == corev1.SecretTypeDockerConfigJson || upper.Type == corev1.SecretTypeDockercfg {
		lower.Type = upper.Type
	}
	return lower, nil
}

func (p *provider) wantConfigMap(ctx context.Context, name cache.ObjectName) (*corev1.ConfigMap, error) {
	if !p.needed(original{kindConfigMap, name}) {
		return nil, nil
	}
	upper, err := p.upper.CoreV1().ConfigMaps(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return &corev1.ConfigMap{Data: upper.Data, BinaryData: upper.BinaryData}, nil
}
