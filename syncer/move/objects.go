package move

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"

	"github.com/tandem/tandem/syncer/internal/record"
)

type (
	pvc = corev1.PersistentVolumeClaim
	pv  = corev1.PersistentVolume
)

const pollPeriod = 250 * time.Millisecond

// conflictRetry outlasts the writes with which the binder and the syncers answer one of ours.
var conflictRetry = wait.Backoff{Steps: 10, Duration: 20 * time.Millisecond, Factor: 1.5}

func orNil[T any](obj *T, err error) (*T, error) {
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return obj, nil
}

func (r *run) claims() coreclient.PersistentVolumeClaimInterface {
	return r.upper.CoreV1().PersistentVolumeClaims(r.name.Namespace)
}

// claim returns nil for an upper claim that does not exist, and volume for a volume.
func (r *run) claim(ctx context.Context, name string) (*pvc, error) {
	return orNil(r.claims().Get(ctx, name, metav1.GetOptions{}))
}

func (r *run) volume(ctx context.Context, name string) (*pv, error) {
	return orNil(r.upper.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{}))
}

// isOld reports whether this is the very claim whose move was begun.
func (r *run) isOld(claim *pvc) bool { return claim != nil && claim.UID == r.Claim.UID }

func (r *run) editClaim(ctx context.Context, change func(*pvc)) error {
	return edit(ctx, r, r.claims(), r.name.Name, change)
}

func (r *run) editVolume(ctx context.Context, name string, change func(*pv)) error {
	return edit(ctx, r, r.upper.CoreV1().PersistentVolumes(), name, change)
}

type editor[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

// edit changes an upper object, if it exists. The write lands only on the version that change was given.
func edit[T interface {
	record.Patchable[T]
	metav1.Object
}](ctx context.Context, r *run, client editor[T], name string, change func(T)) error {
	err := retry.RetryOnConflict(conflictRetry, func() error {
		obj, err := client.Get(ctx, name, metav1.GetOptions{})
		if err != nil || record.Diff(obj, change) == "" {
			return err
		}
		if err := r.renew(ctx); err != nil {
			return err
		}
		version := obj.GetResourceVersion()
		obj.SetResourceVersion("")
		patch := record.Diff(obj, func(changed T) {
			change(changed)
			changed.SetResourceVersion(version)
		})
		_, err = client.Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	})
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// asRead makes a delete fail if the object has changed.
func asRead(obj metav1.Object) *metav1.Preconditions {
	return &metav1.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())}
}

// await calls look until that fails, or waits for nothing more. A conflict only means that it has to look again.
func (r *run) await(ctx context.Context, look func() (waitsFor string, err error)) error {
	began := time.Now()
	return wait.PollUntilContextCancel(ctx, pollPeriod, true, func(context.Context) (bool, error) {
		waitsFor, err := look()
		if apierrors.IsConflict(err) {
			waitsFor, err = "a write to go through: "+err.Error(), nil
		}
		if err == nil && waitsFor != "" && time.Since(began) > r.options.Patience {
			err = fmt.Errorf("waited %s for %s", r.options.Patience, waitsFor)
		}
		return waitsFor == "", err
	})
}

// explained adds the latest Warning Event of an object to an error, if there is one that the caller may read.
func explained(ctx context.Context, err error, in kubernetes.Interface, about metav1.Object) error {
	if err == nil {
		return nil
	}
	warnings := fields.Set{"involvedObject.uid": string(about.GetUID()), "type": corev1.EventTypeWarning}
	events, listErr := in.CoreV1().Events(about.GetNamespace()).List(ctx, metav1.ListOptions{FieldSelector: warnings.String()})
	if listErr != nil || len(events.Items) == 0 {
		return err
	}
	latest := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return fmt.Errorf("%w: %s", err, latest.Message)
}

// podsUsing lists the pods that name a claim, in any phase.
func podsUsing(ctx context.Context, in kubernetes.Interface, claim cache.ObjectName) ([]corev1.Pod, error) {
	all, err := in.CoreV1().Pods(claim.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all.Items, func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
		})
	}), nil
}
