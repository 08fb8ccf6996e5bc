package main

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/cache"
)

type budget = policyv1.PodDisruptionBudget

// copyBudgets gives each upper PodDisruptionBudget a lower one over its pods here, which a drain below must respect.
func (p *provider) copyBudgets() error {
	upper := p.upperInformers.Policy().V1().PodDisruptionBudgets()
	c := &copier[*budget]{
		client: func(namespace string) typedClient[*budget] { return p.lower.PolicyV1().PodDisruptionBudgets(namespace) },
		copies: p.lowerInformers.Policy().V1().PodDisruptionBudgets().Informer(),
		want:   p.wantBudget,
		same:   func(a, b *budget) bool { return equality.Semantic.DeepEqual(a.Spec, b.Spec) },
	}
	return errors.Join(
		addCopier(p, "PodDisruptionBudget", upper.Informer(), c),
		onEach(p.upperInformers.Core().V1().Pods().Informer(), func(pod *corev1.Pod) {
			budgets, _ := upper.Lister().PodDisruptionBudgets(pod.Namespace).List(labels.Everything()) // A lister does not fail.
			for _, b := range budgets {
				c.wake(cache.MetaObjectToName(b))
			}
		}))
}

// wantBudget asks the lower cluster for the healthy pods that the upper budget needs and other nodes do not have.
//
// It does not go by the upper disruptionsAllowed. That lags behind a lower eviction, and would allow the next one too.
func (p *provider) wantBudget(_ context.Context, name cache.ObjectName) (*budget, error) {
	upper, err := p.upperInformers.Policy().V1().PodDisruptionBudgets().Lister().PodDisruptionBudgets(name.Namespace).Get(name.Name)
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	selector, err := metav1.LabelSelectorAsSelector(upper.Spec.Selector)
	if err != nil {
		return nil, err
	}
	pods, _ := p.upperPods.Pods(name.Namespace).List(selector)
	var here []string
	var healthyElsewhere int32
	for _, pod := range pods {
		switch {
		case pod.DeletionTimestamp != nil:
		case p.runsHere(pod):
			here = append(here, string(pod.UID))
		case hasCondition(pod.Status, corev1.PodReady):
			healthyElsewhere++
		}
	}
	healthyHere := upper.Status.DesiredHealthy - healthyElsewhere
	if !counted(upper) {
		healthyHere = int32(len(here))
	}
	if len(here) == 0 || healthyHere <= 0 {
		return nil, nil
	}
	slices.Sort(here)
	return &budget{Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(healthyHere)),
		Selector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: labelUpperUID, Operator: metav1.LabelSelectorOpIn, Values: here},
		}},
		UnhealthyPodEvictionPolicy: upper.Spec.UnhealthyPodEvictionPolicy,
	}}, nil
}

// counted reports whether the upper cluster has worked out how many pods a budget needs. Until then it allows no eviction.
func counted(b *budget) bool {
	allowed := meta.FindStatusCondition(b.Status.Conditions, policyv1.DisruptionAllowedCondition)
	failed := allowed != nil && allowed.Reason == policyv1.SyncFailedReason
	return b.Status.ObservedGeneration == b.Generation && b.Status.ExpectedPods > 0 && !failed
}
