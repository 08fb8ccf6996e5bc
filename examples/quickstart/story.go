package main

import (
	"context"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

// story acts as a user of the upper cluster. Its first error stops it, so that the steps read without checks between.
type story struct {
	out          io.Writer
	upper, lower *fakecluster.Cluster
	user         typedcore.CoreV1Interface
	syncer       *syncer.Syncer
	err          error
}

const namespace = "default"

func (s *story) tell(ctx context.Context) error {
	claims, volumes := s.user.PersistentVolumeClaims(namespace), s.user.PersistentVolumes()
	fmt.Fprintln(s.out, "The real syncer, between two clusters that exist only in memory.")

	s.act("Create claim db upstairs, for 1Gi of class edge.", func() error { return s.createClaim(ctx, "db", "") })
	s.await(ctx, "db", func() bool { return s.boundAt("db", "1Gi") && s.syncer.Stats().Bound == 1 })
	if s.err != nil {
		return s.err
	}
	volume, disk := s.upper.Claim(namespace, "db").Spec.VolumeName, s.lower.Disks()[0].Handle
	fmt.Fprintf(s.out, "   That took the syncer %d writes and %d reads.\n", s.syncer.Stats().Writes, s.syncer.Stats().Reads)

	s.act("Write to the disk, as a pod would, and ask for 5Gi.", func() error {
		if err := s.lower.WriteDisk(disk, "precious rows"); err != nil {
			return err
		}
		_, err := claims.Patch(ctx, "db", types.MergePatchType, []byte(`{"spec":{"resources":{"requests":{"storage":"5Gi"}}}}`), metav1.PatchOptions{})
		return err
	})
	s.await(ctx, "db", func() bool { return s.boundAt("db", "5Gi") })

	patchVolume := func(patch string) error {
		_, err := volumes.Patch(ctx, volume, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	}
	s.act("Set the upper volume to Retain, and delete the claim.", func() error {
		if err := patchVolume(`{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`); err != nil {
			return err
		}
		return claims.Delete(ctx, "db", metav1.DeleteOptions{})
	})
	s.await(ctx, "db", func() bool { return s.syncer.Stats().Retained == 1 })

	s.act("Reserve the volume for a new claim, db-2, and create that.", func() error {
		if err := patchVolume(`{"spec":{"claimRef":{"name":"db-2","uid":null,"resourceVersion":null}}}`); err != nil {
			return err
		}
		return s.createClaim(ctx, "db-2", volume)
	})
	s.await(ctx, "db-2", func() bool { return s.boundAt("db-2", "5Gi") })

	s.act("Set the volume back to Delete, and delete that claim.", func() error {
		if err := patchVolume(`{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`); err != nil {
			return err
		}
		return claims.Delete(ctx, "db-2", metav1.DeleteOptions{})
	})
	s.await(ctx, "db-2", func() bool { return len(s.upper.Volumes())+len(s.lower.Volumes()) == 0 })

	if s.err == nil {
		fmt.Fprintln(s.out, "\nFor the same on two real control planes, run: make demo")
	}
	return s.err
}

func (s *story) act(what string, do func() error) {
	if s.err == nil {
		fmt.Fprintf(s.out, "\n%s\n", what)
		s.err = do()
	}
}

// await waits for a condition, then prints what both clusters hold.
func (s *story) await(ctx context.Context, claim string, done func() bool) {
	if s.err != nil {
		return
	}
	s.err = wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil })
	fmt.Fprintf(s.out, "   upper: %s\n   lower: %s", describe(s.upper, claim), describe(s.lower, claim))
	for _, disk := range s.lower.Disks() {
		if disk.Destroyed {
			fmt.Fprint(s.out, "; disk destroyed")
		} else {
			fmt.Fprintf(s.out, "; disk holds %q", disk.Content)
		}
	}
	fmt.Fprintln(s.out)
}

func describe(cluster *fakecluster.Cluster, name string) string {
	text := "no claim"
	if claim := cluster.Claim(namespace, name); claim != nil {
		text = fmt.Sprintf("claim %s %s, %s", name, claim.Status.Phase, claim.Status.Capacity.Storage())
	}
	volumes := cluster.Volumes()
	if len(volumes) == 0 {
		return text + "; no volume"
	}
	volume := volumes[0]
	return fmt.Sprintf("%s; volume %s, %s, class %s", text, volume.Status.Phase, volume.Spec.PersistentVolumeReclaimPolicy, volume.Spec.StorageClassName)
}

func (s *story) boundAt(name, size string) bool {
	for _, cluster := range []*fakecluster.Cluster{s.upper, s.lower} {
		claim := cluster.Claim(namespace, name)
		if claim == nil || claim.Status.Phase != corev1.ClaimBound || claim.Status.Capacity.Storage().String() != size {
			return false
		}
	}
	return true
}

func (s *story) createClaim(ctx context.Context, name, volume string) error {
	_, err := s.user.PersistentVolumeClaims(namespace).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: ptr.To("edge"),
			VolumeName:       volume,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}, metav1.CreateOptions{})
	return err
}
