package syncer

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/capacity"
	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/migrate"
	"github.com/tandem/tandem/syncer/internal/placeholder"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/projection"
	"github.com/tandem/tandem/syncer/internal/record"
	"github.com/tandem/tandem/syncer/internal/snapshot"
	"github.com/tandem/tandem/syncer/internal/volume"
)

// parts do a Syncer's work. The controllers other than volumes are nil unless the host has asked for them.
type parts struct {
	upper, lower *cluster.Cluster
	requests     cluster.Counters
	pair         migrate.Pair

	volumes      *volume.Controller
	capacity     *capacity.Controller
	placeholders *placeholder.Controller
	snapshots    *snapshot.Controller
}

// wire makes the parts. They do not import each other, so each is given the calls that it needs of the others.
// Call detach even if it fails.
func (p *parts) wire(upper, lower Cluster, o Options) (err error) {
	var lowerErr error
	p.upper, err = cluster.New(upper.Client, upper.Namespace, upper.informers(true), o.Clock, &p.requests)
	p.lower, lowerErr = cluster.New(lower.Client, lower.Namespace, lower.informers(false), o.Clock, &p.requests)
	if err = errors.Join(err, lowerErr); err != nil {
		return err
	}
	p.pair = migrate.Pair{
		Upper: p.upper, Lower: p.lower, Records: record.NewReader(),
		Owner: o.Owner, ServeNamespace: o.ServeNamespace, MapNamespace: o.MapNamespace, CopyKey: o.CopyKey,
		DisableLowerFinalizer: o.DisableLowerFinalizer,
	}
	nodes := cluster.VirtualNodes{Names: o.Nodes, Selector: o.NodeSelector, Lister: p.upper.Nodes}
	if p.volumes, err = volume.New(p.upper, p.lower, o.volumeConfig(nodes, lower.Namespace)); err != nil {
		return err
	}
	if o.Capacity != nil {
		if p.capacity, err = capacity.New(p.upper, p.lower, p.capacityConfig(nodes, o)); err != nil {
			return err
		}
		p.volumes.Capacity = p.capacity
	}
	if o.Placeholder != nil {
		if p.placeholders, err = placeholder.New(p.upper, p.lower, p.placeholderConfig(o)); err != nil {
			return err
		}
		p.volumes.Placeholders = p.placeholders
	}
	if len(o.SnapshotClasses) > 0 {
		if p.snapshots, err = snapshot.New(p.upper, p.lower, p.snapshotConfig(upper.Dynamic, lower.Dynamic, o)); err != nil {
			return err
		}
		p.volumes.Snapshots = p.snapshots
	}
	return nil
}

// detach removes every handler from the host's informers.
func (p *parts) detach() error { return errors.Join(p.upper.Close(), p.lower.Close()) }

func (o Options) volumeConfig(nodes cluster.VirtualNodes, lowerScope string) volume.Config {
	var projector projection.Projector
	if o.Projection != nil {
		projector = projection.Projector{Enabled: true, Drivers: o.Projection.Drivers, MapSecret: o.Projection.MapSecret}
	}
	return volume.Config{
		Settings: plan.Settings{
			Owner: o.Owner, Classes: o.Classes, AttributeClasses: o.AttributeClasses,
			ServeNamespace: o.ServeNamespace, CopyKey: o.CopyKey, LowerScope: lowerScope,
			DisableNamespaceCreation: o.DisableNamespaceCreation, MapsDataSources: o.MapDataSource != nil, Mirror: o.Mirror,
			DisableLowerFinalizer: o.DisableLowerFinalizer, DeleteOrphansAfter: o.DeleteOrphansAfter, Patience: o.Patience,
		},
		Nodes: nodes, MapNamespace: o.MapNamespace, MapDataSource: o.MapDataSource,
		MaxOrphanShare: o.MaxOrphanShare, OrphanInterval: o.OrphanInterval, Workers: o.Workers,
		Clock: o.Clock, Projector: projector, Projects: projector.Enabled, RequireBound: o.RequireBound,
	}
}

func (p *parts) capacityConfig(nodes cluster.VirtualNodes, o Options) capacity.Config {
	return capacity.Config{
		Owner: o.Owner, Namespace: o.Capacity.Namespace, Classes: o.Classes, Nodes: nodes, Patience: o.Patience, Clock: o.Clock,
		Returnable: p.volumes.Returnable,
	}
}

func (p *parts) placeholderConfig(o Options) placeholder.Config {
	config := placeholder.Config{
		Owner: o.Owner, Image: o.Placeholder.Image, Patience: o.Patience, Workers: o.Workers, Clock: o.Clock,
		Standing: p.volumes.Standing, Reconsider: p.volumes.Reconsider,
		RoomShownFor: p.roomShownFor, Refused: p.refused,
	}
	if place := o.Placeholder.Place; place != nil {
		config.Place = func(ctx context.Context, upper *corev1.Pod) (placeholder.Placement, error) {
			placement, err := place(ctx, upper)
			return placeholder.Placement(placement), err
		}
	}
	return config
}

func (p *parts) roomShownFor(claim *corev1.PersistentVolumeClaim) time.Duration {
	if p.capacity == nil {
		return 0
	}
	return p.capacity.ShownFor(volumehelper.GetPersistentVolumeClaimClass(claim))
}

func (p *parts) refused(claim *corev1.PersistentVolumeClaim) {
	if p.capacity != nil {
		p.capacity.Refused(volumehelper.GetPersistentVolumeClaimClass(claim))
	}
}

func (p *parts) snapshotConfig(upper, lower dynamic.Interface, o Options) snapshot.Config {
	return snapshot.Config{
		Settings: snapshot.Settings{
			Owner: o.Owner, Classes: o.SnapshotClasses, ServeNamespace: o.ServeNamespace, MapNamespace: o.MapNamespace,
			DisableNamespaceCreation: o.DisableNamespaceCreation,
		},
		Upper: upper, Lower: lower, Workers: o.Workers, OrphanInterval: o.OrphanInterval, Clock: o.Clock, Changed: p.volumes.SnapshotChanged,
	}
}

// retirements are what Retire has to do beyond the volumes.
func (p *parts) retirements() (all []func(context.Context) error) {
	if p.capacity != nil {
		all = append(all, p.capacity.Retire)
	}
	if p.placeholders != nil {
		all = append(all, p.placeholders.Retire)
	}
	if p.snapshots != nil {
		all = append(all, p.snapshots.Retire)
	}
	return all
}
