package harness

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const probeName = "harness-probe"

// startComponents starts the controller manager and the scheduler. Neither opens a port, so each shows that it is
// ready by doing a piece of work.
func (c *Cluster) startComponents(ctx context.Context) error {
	options := c.options
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	start := func(name string, args ...string) error {
		common := []string{
			"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
			"--kube-api-qps=1000", "--kube-api-burst=2000",
		}
		if c.attributesClassVersion() != "v1" {
			common = append(common, "--feature-gates="+attributesClassGate)
		}
		process, err := StartProcess(filepath.Join(c.assets, name), append(common, args...)...)
		if err != nil {
			return err
		}
		c.onStop(process.Kill)
		c.components = append(c.components, process)
		go func() {
			select {
			case <-process.Done():
				cancel(fmt.Errorf("%s ended:\n%s", name, process.output.tail()))
			case <-ctx.Done():
			}
		}()
		return nil
	}

	if !options.NoScheduler {
		if err := start("kube-scheduler"); err != nil {
			return err
		}
	}
	if !options.NoControllerManager {
		args := []string{"--controllers=" + c.controllers(), "--flex-volume-plugin-dir=" + filepath.Join(c.dir, "flex")}
		if err := start("kube-controller-manager", append(args, options.ControllerManagerArgs...)...); err != nil {
			return err
		}
		if err := c.awaitBinder(ctx); err != nil {
			return err
		}
	}
	if !options.NoScheduler {
		return c.awaitScheduler(ctx)
	}
	return nil
}

// controllers leaves out the node lifecycle controller, which would taint nodes that send no heartbeat.
func (c *Cluster) controllers() string {
	names := []string{
		"persistentvolume-binder-controller", "persistentvolumeclaim-protection-controller",
		"persistentvolume-protection-controller", "persistentvolume-expander-controller",
		"persistentvolume-attach-detach-controller", "ephemeral-volume-controller", "garbage-collector-controller",
		"namespace-controller", "statefulset-controller", "resourcequota-controller",
	}
	if c.options.Workloads {
		names = append(names, "deployment-controller", "replicaset-controller", "job-controller", "disruption-controller")
	}
	if c.Version.Minor() >= 32 {
		names = append(names, "volumeattributesclass-protection-controller")
	}
	return strings.Join(names, ",")
}

func (c *Cluster) awaitBinder(ctx context.Context) error {
	volumes := c.Client.CoreV1().PersistentVolumes()
	_, err := volumes.Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: probeName},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:    corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1")},
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: probeName, VolumeHandle: probeName},
			},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return Poll(ctx, "the controller manager", func() error {
		volume, err := volumes.Get(ctx, probeName, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err == nil && volume.Status.Phase == corev1.VolumeAvailable && volume.DeletionTimestamp == nil:
			err = volumes.Delete(ctx, probeName, metav1.DeleteOptions{})
		}
		return errors.Join(errors.New("a volume has yet to be made available and released"), err)
	})
}

func (c *Cluster) awaitScheduler(ctx context.Context) error {
	pods := c.Client.CoreV1().Pods(metav1.NamespaceSystem)
	_, err := pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: probeName},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: probeName, Image: probeName}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return Poll(ctx, "the scheduler", func() error {
		pod, err := pods.Get(ctx, probeName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if len(pod.Status.Conditions) == 0 {
			return errors.New("a pod has yet to be found unschedulable")
		}
		return pods.Delete(ctx, probeName, *metav1.NewDeleteOptions(0))
	})
}
