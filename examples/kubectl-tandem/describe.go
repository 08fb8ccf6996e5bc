package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/inspect"
)

func describeFlags(flags *flag.FlagSet, s *session) {
	namespaceFlags(flags, s, "`namespace` of the claim (default: the context's)")
	lowerFlags(flags, s)
}

// describe still shows the upper half if the lower cluster cannot be read, and then returns that error.
func describe(ctx context.Context, s *session) error {
	upper, err := s.connect(inspect.Upper)
	if err != nil {
		return err
	}
	namespace, err := s.scope()
	if err != nil {
		return err
	}
	var lower syncer.Cluster
	if s.hasLower() {
		if lower, err = s.connect(inspect.Lower); err != nil {
			return err
		}
	}
	name := cache.NewObjectName(namespace, s.claim)
	d, failure := inspect.Describe(ctx, upper, lower, name)
	if failure != nil {
		if !s.hasLower() || s.json {
			return failure
		}
		if d, err = inspect.Describe(ctx, upper, syncer.Cluster{}, name); err != nil {
			return err
		}
	}
	if s.json {
		return encoder(s.out).Encode(d)
	}
	if err := s.printDescription(d, s.hasLower() && failure == nil); err != nil {
		return err
	}
	if !s.hasLower() {
		fmt.Fprintln(s.notes, "\nThe lower cluster was not read: name it with --lower-kubeconfig or --lower-context.")
	}
	return failure
}

func (s *session) printDescription(d inspect.Description, lowerRead bool) error {
	c, absent := d.Summary, "<not read>"
	if lowerRead {
		absent = "<missing>"
	}
	fmt.Fprintf(s.out, "Claim:      %s/%s\nState:      %s\nOwner:      %s\nWaits for:  %s\n\n",
		c.Namespace, c.Name, stateOf(c), printable(cmp.Or(c.Owner, none)), printable(cmp.Or(d.WaitsFor, "nothing")))
	columns := []column{
		{"Name", "Phase", "Size", "Class", "Policy", "Driver", "Age"},
		claimColumn(d.UpperClaim, "", ""),
		volumeColumn(d.UpperVolume, c.UpperVolume, "<missing>"),
		claimColumn(d.LowerClaim, cache.NewObjectName(c.LowerNamespace, c.LowerClaim).String(), absent),
		volumeColumn(d.LowerVolume, c.LowerVolume, absent),
	}
	rows := [][]string{{"", "UPPER CLAIM", "UPPER VOLUME", "LOWER CLAIM", "LOWER VOLUME"}}
	for i := range columns[0] {
		var row []string
		for _, cells := range columns {
			row = append(row, cmp.Or(cells[i], "-"))
		}
		rows = append(rows, row)
	}
	if err := printTable(s.out, rows); err != nil {
		return err
	}
	if len(d.Events) > 0 {
		const latest = 5
		rows = nil
		for _, e := range d.Events[max(0, len(d.Events)-latest):] {
			rows = append(rows, []string{"  " + age(cmp.Or(e.LastTimestamp, e.CreationTimestamp).Time), e.Type, e.Reason, e.Message})
		}
		fmt.Fprintln(s.out, "\nEvents:")
		if err := printTable(s.out, rows); err != nil {
			return err
		}
	}
	if d.Next.Text != "" {
		fmt.Fprintln(s.out)
		s.printAdvice("Next: ", d.Next)
	}
	return nil
}

// column is one object's cells, from its name to its age.
type column [7]string

// absentColumn shows the recorded name of an object that is not there, if it has one.
func absentColumn(name, why string) column {
	if name == "" {
		return column{none}
	}
	return column{name, why}
}

func claimColumn(claim *corev1.PersistentVolumeClaim, name, absent string) column {
	if claim == nil {
		return absentColumn(name, absent)
	}
	request := claim.Spec.Resources.Requests.Storage()
	size := "asks " + request.String()
	if has := claim.Status.Capacity.Storage(); has.Cmp(*request) >= 0 {
		size = has.String()
	} else if !has.IsZero() {
		size = has.String() + ", " + size
	}
	return column{
		qualified(claim.Namespace, claim.Name), phase(claim, string(claim.Status.Phase)), size,
		volumehelper.GetPersistentVolumeClaimClass(claim), "", "", age(claim.CreationTimestamp.Time),
	}
}

func volumeColumn(volume *corev1.PersistentVolume, name, absent string) column {
	if volume == nil {
		return absentColumn(name, absent)
	}
	var driver string
	if volume.Spec.CSI != nil {
		driver = volume.Spec.CSI.Driver
	}
	return column{
		volume.Name, phase(volume, string(volume.Status.Phase)), volume.Spec.Capacity.Storage().String(),
		volumehelper.GetPersistentVolumeClass(volume), string(volume.Spec.PersistentVolumeReclaimPolicy), driver, age(volume.CreationTimestamp.Time),
	}
}

func phase(obj metav1.Object, reported string) string {
	if obj.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return reported
}
