package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/syncertest"
)

// story acts as a user of the upper cluster. Its first error stops it, so that the steps read without checks between.
type story struct {
	out    io.Writer
	pair   *syncertest.Pair
	syncer *syncer.Syncer
	disk   *syncertest.Disk
	err    error
}

const namespace = "default"

func (s *story) tell(ctx context.Context) error {
	user := s.pair.Upper.Client.CoreV1()
	claims, volumes := user.PersistentVolumeClaims(namespace), user.PersistentVolumes()
	fmt.Fprintln(s.out, "The real syncer, between two clusters that exist only in memory.")

	s.act("Create claim db upstairs, for 1Gi of class edge.", func() error { return s.createClaim(ctx, "db", "") })
	s.await(ctx, "db", func() bool { return s.boundAt(ctx, "db", "1Gi") && s.syncer.Stats().Bound == 1 })
	if s.err != nil {
		return s.err
	}
	volume := s.look(ctx, s.pair.Upper, "db").volume.Name
	fmt.Fprintf(s.out, "   That took the syncer %d writes and %d reads.\n", s.syncer.Stats().Writes, s.syncer.Stats().Reads)

	s.act("Write to the disk, as a pod would, and ask for 5Gi.", func() error {
		if err := s.disk.Write("precious rows"); err != nil {
			return err
		}
		resize := []byte(`{"spec":{"resources":{"requests":{"storage":"5Gi"}}}}`)
		_, err := claims.Patch(ctx, "db", types.MergePatchType, resize, metav1.PatchOptions{})
		return err
	})
	s.await(ctx, "db", func() bool { return s.boundAt(ctx, "db", "5Gi") })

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
	s.await(ctx, "db-2", func() bool { return s.boundAt(ctx, "db-2", "5Gi") })

	s.act("Set the volume back to Delete, and delete that claim.", func() error {
		if err := patchVolume(`{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`); err != nil {
			return err
		}
		return claims.Delete(ctx, "db-2", metav1.DeleteOptions{})
	})
	s.await(ctx, "db-2", func() bool {
		return s.look(ctx, s.pair.Upper, "db-2").volume == nil && s.look(ctx, s.pair.Lower, "db-2").volume == nil
	})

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
	err := wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil })
	if s.err = cmp.Or(s.err, err); s.err == nil && s.disk == nil {
		s.disk, s.err = s.pair.Disk(namespace, claim)
	}
	if s.err != nil {
		return
	}
	disk := "disk destroyed"
	if content, err := s.disk.Read(); err == nil {
		disk = fmt.Sprintf("disk holds %q", content)
	}
	fmt.Fprintf(s.out, "   upper: %s\n   lower: %s; %s\n", s.look(ctx, s.pair.Upper, claim), s.look(ctx, s.pair.Lower, claim), disk)
}

// view is a claim and the only volume of a cluster. Either may be nil.
type view struct {
	claim  *corev1.PersistentVolumeClaim
	volume *corev1.PersistentVolume
}

func (s *story) look(ctx context.Context, cluster syncer.Cluster, name string) (v view) {
	core := cluster.Client.CoreV1()
	claims, claimsErr := core.PersistentVolumeClaims(namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	volumes, volumesErr := core.PersistentVolumes().List(ctx, metav1.ListOptions{})
	if s.err = cmp.Or(s.err, claimsErr, volumesErr); s.err != nil {
		return v
	}
	if len(claims.Items) > 0 {
		v.claim = &claims.Items[0]
	}
	if len(volumes.Items) > 0 {
		v.volume = &volumes.Items[0]
	}
	return v
}

func (v view) String() string {
	text := "no claim"
	if v.claim != nil {
		text = fmt.Sprintf("claim %s %s, %s", v.claim.Name, v.claim.Status.Phase, v.claim.Status.Capacity.Storage())
	}
	if v.volume == nil {
		return text + "; no volume"
	}
	phase, spec := v.volume.Status.Phase, v.volume.Spec
	return fmt.Sprintf("%s; volume %s, %s, class %s", text, phase, spec.PersistentVolumeReclaimPolicy, spec.StorageClassName)
}

func (s *story) boundAt(ctx context.Context, name, size string) bool {
	for _, cluster := range []syncer.Cluster{s.pair.Upper, s.pair.Lower} {
		claim := s.look(ctx, cluster, name).claim
		if claim == nil || claim.Status.Phase != corev1.ClaimBound || claim.Status.Capacity.Storage().String() != size {
			return false
		}
	}
	return true
}

func (s *story) createClaim(ctx context.Context, name, volume string) error {
	_, err := s.pair.Upper.Client.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: ptr.To("edge"),
			VolumeName:       volume,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
		},
	}, metav1.CreateOptions{})
	return err
}
