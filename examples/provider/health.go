package main

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer"
)

const checkTimeout = 10 * time.Second

// health is virtual-kubelet's NodeProvider. The node is Ready while the syncer's Check passes.
type health struct {
	storage  *syncer.Syncer
	interval time.Duration
	node     *corev1.Node // Never changed.
	// verdicts has the latest change in Check's answer, until virtual-kubelet takes it.
	verdicts chan error
}

func newHealth(s settings, storage *syncer.Syncer, node *corev1.Node) *health {
	return &health{storage: storage, interval: s.checkInterval, node: node, verdicts: make(chan error, 1)}
}

// Ping never fails, because virtual-kubelet would then write no status at all, and so no cause.
func (*health) Ping(context.Context) error { return nil }

func (h *health) NotifyNodeStatus(ctx context.Context, notify func(*corev1.Node)) {
	go func() {
		for {
			select {
			case verdict := <-h.verdicts:
				notify(withReadiness(h.node, verdict))
			case <-ctx.Done():
				return
			}
		}
	}()
}

// run probes the clusters until ctx is done.
func (h *health) run(ctx context.Context) error {
	var reported, ready bool
	for ticks := time.Tick(h.interval); ; {
		brief, cancel := context.WithTimeout(ctx, checkTimeout)
		err := h.storage.Check(brief)
		cancel()
		switch {
		case ctx.Err() != nil:
			return nil
		case !reported || ready != (err == nil):
			reported, ready = true, err == nil
			klog.FromContext(ctx).Info("Reporting the node's readiness", "ready", ready, "reason", err)
			select {
			case <-h.verdicts:
			default:
			}
			h.verdicts <- err
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}

func withReadiness(node *corev1.Node, verdict error) *corev1.Node {
	ready := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
		Reason: "ClustersAnswer", Message: "Both clusters answer.",
	}
	if verdict != nil {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "CheckFailed", verdict.Error()
	}
	node = node.DeepCopy()
	node.Status.Phase = corev1.NodeRunning
	node.Status.Conditions = append(slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady
	}), ready)
	return node
}
