package syncer

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/finalizer"
	"github.com/tandem/tandem/versioncache"
)

// hookError is an error from one of the host's functions. It is shown on the claim, like a refusal.
type hookError struct{ error }

// carryOut makes a step's requests.
func (p *pass) carryOut(ctx context.Context, w *world, d decision) error {
	if d.do == confirm {
		err := p.confirm(ctx, d.read)
		if now := p.volumeView.get(clusterScoped(p.name)); now != nil && (w.volume == nil || now.ResourceVersion != w.volume.ResourceVersion) {
			p.claimView.answers = nil // The volume has changed, perhaps for a claim that was made after we looked.
		}
		return err
	}
	p.forgetAnswers()
	switch d.do {
	case createNamespace:
		return p.ensureNamespace(ctx, d.claim.Namespace)
	case createLowerClaim:
		if err := p.mapDataSource(ctx, w.claim, d.claim); err != nil {
			return hookError{err}
		}
		return p.lowerClaimView.keep(p.lowerClaims.create(ctx, d.claim))
	case sendMetadata, sendRequest, sendAttributes:
		return p.lowerClaimView.keep(p.lowerClaims.patch(ctx, d.claim, d.patch, versioncache.Skip))
	case deleteLowerClaim:
		return p.lowerClaims.delete(ctx, d.claim)

	case createProjection:
		if err := p.options.mapSecrets(ctx, w.volume, d.volume); err != nil {
			return hookError{err}
		}
		return p.diskView.keep(p.lowerVolumes.create(ctx, d.volume))
	case retainDisk, restoreDisk, reserveDisk:
		return p.diskView.keep(p.lowerVolumes.patch(ctx, d.volume, d.patch, versioncache.Skip))
	case deleteProjection:
		return p.lowerVolumes.delete(ctx, d.volume)

	case publish:
		return p.volumeView.keep(p.upperVolumes.create(ctx, d.volume))
	case updateVolume:
		// A clone may be waiting for this record, so the event is delivered if the record names another lower claim.
		mode := versioncache.Skip
		if w.lower != nil && w.record.LowerClaim != idOf(w.lower.pvc) {
			mode = versioncache.Deliver
		}
		return p.volumeView.keep(p.upperVolumes.patch(ctx, d.volume, d.patch, mode))
	case guardVolume:
		return p.guard(ctx, d.volume)
	case deleteVolume:
		return p.upperVolumes.delete(ctx, d.volume)

	case updateStatus:
		return p.claimView.keep(p.upperClaims.patch(ctx, d.claim, d.patch, versioncache.Skip, "status"))
	case handBack, lockClaim:
		return p.claimView.keep(p.upperClaims.patch(ctx, d.claim, d.patch, versioncache.Skip))
	}
	return fmt.Errorf("unknown step %q", d.do)
}

// confirm reads the upper objects last, so that they are the freshest: it is on their word that a disk is given up.
func (p *pass) confirm(ctx context.Context, read objects) error {
	for _, v := range []struct {
		object  objects
		confirm func(context.Context) error
	}{
		{theLowerClaim, p.lowerClaimView.confirm}, {theLowerVolume, p.confirmDisk},
		{theUpperClaim, p.claimView.confirm}, {theUpperVolume, p.volumeView.confirm},
	} {
		if read&v.object != 0 {
			if err := v.confirm(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// confirmDisk lists the lower volumes if a lower claim has gone before its disk was recorded, which is rare.
func (p *pass) confirmDisk(ctx context.Context) error {
	if p.sought != nil {
		disks, err := listAll[*pv](ctx, &p.counters, metav1.ListOptions{}, p.lower.Client.CoreV1().PersistentVolumes().List)
		if err != nil {
			return fmt.Errorf("list the lower volumes: %w", err)
		}
		for name, disk := range disks {
			if p.sought.is(disk.Spec.ClaimRef) {
				p.diskView.remember(name, disk)
			}
		}
		p.searched = true
	}
	return p.diskView.confirm(ctx)
}

// guard adds the finalizer to a live volume, or takes it off a terminating one that the plan is done with.
func (p *pass) guard(ctx context.Context, volume *pv) error {
	var patchErr error // The guard takes NotFound for success, but the cache has yet to learn of it.
	guard, err := finalizer.New(volumeFinalizer, func(ctx context.Context, volume *pv, patch []byte) (*pv, error) {
		answer, err := p.upperVolumes.patch(ctx, volume, string(patch), versioncache.Deliver)
		patchErr = p.volumeView.keep(answer, err)
		return answer, err
	}, finalizer.Options[*pv]{Clock: p.options.Clock})
	if err != nil {
		return err
	}
	if _, err = guard.Reconcile(ctx, volume); patchErr != nil {
		return patchErr
	}
	return err
}

func (s *Syncer) ensureNamespace(ctx context.Context, name string) error {
	return s.lowerNamespaces.ensure(ctx, &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{labelOwner: s.options.Owner}},
	})
}

// mapDataSource has the host translate the new lower claim's data source, unless the plan has.
func (p *pass) mapDataSource(ctx context.Context, upper, lower *pvc) error {
	source := dataSourceOf(&lower.Spec)
	if source == nil || cloneSourceOf(upper) != "" {
		return nil
	}
	mapped, err := p.options.MapDataSource(ctx, upper, *source)
	if err == nil && (mapped.Kind == "" || mapped.Name == "") {
		err = errors.New("the host's Options.MapDataSource returned no kind or no name")
	}
	if err != nil {
		return fmt.Errorf("data source %s %s: %w", source.Kind, source.Name, err)
	}
	setDataSource(&lower.Spec, mapped)
	return nil
}

// keep takes the answer to a write as a live read.
func (v *view[T]) keep(answer T, err error) error {
	if err == nil {
		v.remember(cache.MetaObjectToName(answer), answer)
	}
	return err
}
