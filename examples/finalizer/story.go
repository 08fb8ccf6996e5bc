package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/syncertest"
)

// tellStory runs the guard, plays the user and prints what the cluster shows.
func tellStory(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// Unlike client-go's fake, a cluster of the test kit honours finalizers. One of its two is enough.
	pair, err := syncertest.Start(ctx, syncer.Options{}, syncertest.Options{})
	if err != nil {
		return err
	}
	client := pair.Upper.Client
	recorder := record.NewFakeRecorder(10)
	done := make(chan error)
	go func() {
		err := guardQuotas(ctx, client, recorder)
		cancel()
		done <- err
	}()
	fmt.Fprintln(out, "This cluster is in memory.")
	err = play(ctx, out, client, recorder.Events)
	cancel()
	return errors.Join(err, <-done)
}

func play(ctx context.Context, out io.Writer, client kubernetes.Interface, events <-chan string) error {
	core := client.CoreV1()
	quotas := core.ResourceQuotas("default")
	if _, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team"}}, metav1.CreateOptions{}); err != nil {
		return err
	}
	for _, m := range []*corev1.ConfigMap{
		{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "more-cpu"}, Data: map[string]string{"status": "Approved"}},
		{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "trial"}, Data: map[string]string{"quotaNamespace": "default", "quotaName": "cpu"}},
	} {
		if _, err := core.ConfigMaps(m.Namespace).Create(ctx, m, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	q := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "cpu", Labels: map[string]string{claimLabel: "more-cpu"}}}
	if _, err := quotas.Create(ctx, q, metav1.CreateOptions{}); err != nil {
		return err
	}
	show := func(until func(q quota, gone bool) bool) error {
		return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			q, err := quotas.Get(ctx, "cpu", metav1.GetOptions{})
			gone := apierrors.IsNotFound(err)
			if err != nil && !gone {
				return false, err
			}
			if !until(q, gone) {
				return false, nil
			}
			claim, err := core.ConfigMaps("default").Get(ctx, "more-cpu", metav1.GetOptions{})
			if err == nil {
				fmt.Fprintf(out, "  quota: %s\n  claim: %s\n", describe(q, gone), claim.Data["status"])
			}
			return true, err
		})
	}

	fmt.Fprintln(out, "Create a quota from a claim, and a binding that refers to it.")
	if err := show(func(q quota, gone bool) bool { return !gone && len(q.Finalizers) > 0 }); err != nil {
		return err
	}

	fmt.Fprintln(out, "Delete the quota.")
	if err := quotas.Delete(ctx, "cpu", metav1.DeleteOptions{}); err != nil {
		return err
	}
	select {
	case event := <-events:
		fmt.Fprintln(out, "  event:", event)
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := show(func(quota, bool) bool { return true }); err != nil {
		return err
	}

	fmt.Fprintln(out, "Delete the binding.")
	if err := core.ConfigMaps("team").Delete(ctx, "trial", metav1.DeleteOptions{}); err != nil {
		return err
	}
	return show(func(_ quota, gone bool) bool { return gone })
}

func describe(q quota, gone bool) string {
	switch {
	case gone:
		return "gone"
	case q.DeletionTimestamp != nil:
		return fmt.Sprint("terminating, with finalizers ", q.Finalizers)
	default:
		return fmt.Sprint("live, with finalizers ", q.Finalizers)
	}
}
