package syncer

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/migrate"
	"github.com/tandem/tandem/syncer/internal/placement"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/projection"
	"github.com/tandem/tandem/syncer/internal/record"
	"github.com/tandem/tandem/syncer/internal/snapshot"
	"github.com/tandem/tandem/syncer/internal/volume"
)

// parts do a Syncer's work. snapshots is nil unless the host has asked for them.
type parts struct {
	upper, lower *cluster.Cluster
	requests     cluster.Counters
	pair         migrate.Pair

	volumes   *volume.Controller
	placement *placement.Controller
	snapshots *snapshot.Controller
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
	if p.placement, err = placement.New(p.upper, p.lower, p.placementConfig(nodes, o)); err != nil {
		return err
	}
	p.volumes.Placer = p.placement
	if len(o.SnapshotClasses) > 0 {
		if p.snapshots, err = snapshot.New(p.upper, p.lower, p.snapshotConfig(upper.Dynamic, lower.Dynamic, o)); err != nil {
			return err
		}
		p.volumes.Snapshots = p.snapshots
	}
	return p.volumes.Watch()
}

// detach removes every handler from the host's informers.
func (p *parts) detach() error { return errors.Join(p.upper.Close(), p.lower.Close()) }

func (o Options) emptyClaimsWait() bool {
	return o.Placeholder != nil && !o.Placeholder.DataSourcesOnly
}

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
			EmptyClaimsWait:       o.emptyClaimsWait(),
			DisableLowerFinalizer: o.DisableLowerFinalizer, DeleteOrphansAfter: o.DeleteOrphansAfter, Patience: o.Patience,
		},
		Nodes: nodes, MapNamespace: o.MapNamespace, MapDataSource: o.MapDataSource,
		MaxOrphanShare: o.MaxOrphanShare, OrphanInterval: o.OrphanInterval, Workers: o.Workers,
		Clock: o.Clock, Projector: projector, Projects: projector.Enabled,
	}
}

func (p *parts) placementConfig(nodes cluster.VirtualNodes, o Options) placement.Config {
	config := placement.Config{
		Owner: o.Owner, Classes: o.Classes, Nodes: nodes, Patience: o.Patience, Workers: o.Workers, Clock: o.Clock, Volumes: p.volumes,
	}
	if o.Capacity != nil {
		config.CapacityNamespace = o.Capacity.Namespace
	}
	if o.Placeholder == nil {
		return config
	}
	config.EmptyClaimsWait, config.Image = o.emptyClaimsWait(), strings.TrimSpace(o.Placeholder.Image)
	if place := o.Placeholder.Place; place != nil {
		config.Place = func(ctx context.Context, upper *corev1.Pod) (placement.Placement, error) {
			rules, err := place(ctx, upper)
			return placement.Placement(rules), err
		}
	}
	return config
}

func (p *parts) snapshotConfig(upper, lower dynamic.Interface, o Options) snapshot.Config {
	return snapshot.Config{
		Settings: snapshot.Settings{
			Owner: o.Owner, Classes: o.SnapshotClasses, ServeNamespace: o.ServeNamespace, MapNamespace: o.MapNamespace,
			DisableNamespaceCreation: o.DisableNamespaceCreation,
		},
		Upper: upper, Lower: lower, Workers: o.Workers, OrphanInterval: o.OrphanInterval, Clock: o.Clock,
		Changed: p.volumes.SnapshotChanged, UnfilledFrom: p.volumes.UnfilledFrom,
	}
}

// retirements are what Retire has to do beyond the volumes.
func (p *parts) retirements() (all []func(context.Context) error) {
	all = append(all, p.placement.Retire)
	if p.snapshots != nil {
		all = append(all, p.snapshots.Retire)
	}
	return all
}
