package syncer

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/cluster"
	"github.com/tandem/tandem/syncer/internal/driver"
	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/migrate"
	"github.com/tandem/tandem/syncer/internal/placement"
	"github.com/tandem/tandem/syncer/internal/plan"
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
	clusters, err := driver.New(p.upper, p.lower)
	if err != nil {
		return err
	}
	nodes := p.upper.VirtualNodes(o.Nodes, o.NodeSelector)
	g := &gather.Gatherer{Settings: o.settings(lower.Namespace), Records: record.NewReader(), Nodes: nodes}
	p.pair = migrate.Pair{Settings: g.Settings, Upper: p.upper, Lower: p.lower, Records: g.Records}
	p.volumes = volume.New(p.upper, p.lower, clusters, g, volume.Config{
		MapDataSource: o.MapDataSource, MapSecret: ptr.Deref(o.Projection, ProjectionOptions{}).MapSecret,
		MaxOrphanShare: o.MaxOrphanShare, OrphanInterval: o.OrphanInterval, Workers: o.Workers, Clock: o.Clock,
	})
	if p.placement, err = placement.New(p.upper, p.lower, p.placementConfig(nodes, o)); err != nil {
		return err
	}
	p.volumes.Placer = p.placement
	if len(o.SnapshotClasses) > 0 {
		config := snapshot.Config{Upper: upper.Dynamic, Lower: lower.Dynamic, Workers: o.Workers, OrphanInterval: o.OrphanInterval,
			Clock: o.Clock}
		if p.snapshots, err = snapshot.New(p.upper, p.lower, clusters, g.Settings, config); err != nil {
			return err
		}
		g.Snapshots = p.snapshots
	}
	return errors.Join(clusters.Watch(), p.upper.WatchNodes(p.volumes.NodeChanged))
}

// detach removes every handler from the host's informers.
func (p *parts) detach() error { return errors.Join(p.upper.Close(), p.lower.Close()) }

func (o Options) settings(lowerScope string) *plan.Settings {
	projection := ptr.Deref(o.Projection, ProjectionOptions{})
	return &plan.Settings{
		Owner: o.Owner, Classes: o.Classes, AttributeClasses: o.AttributeClasses, SnapshotClasses: o.SnapshotClasses,
		ServeNamespace: o.ServeNamespace, MapNamespace: o.MapNamespace, CopyKey: o.CopyKey, LowerScope: lowerScope,
		DisableNamespaceCreation: o.DisableNamespaceCreation, DisableLowerFinalizer: o.DisableLowerFinalizer,
		MapsDataSources: o.MapDataSource != nil, Mirror: o.Mirror,
		Projects: o.Projection != nil, SharedDrivers: projection.Drivers, MapsSecrets: projection.MapSecret != nil,
		EmptyClaimsWait:    o.Placeholder != nil && !o.Placeholder.DataSourcesOnly,
		DeleteOrphansAfter: o.DeleteOrphansAfter, Waits: plan.WaitsFor(o.Patience),
	}
}

func (p *parts) placementConfig(nodes cluster.VirtualNodes, o Options) placement.Config {
	placeholder := ptr.Deref(o.Placeholder, PlaceholderOptions{})
	config := placement.Config{
		Settings: p.volumes.Settings, Nodes: nodes, Workers: o.Workers, Clock: o.Clock, Volumes: p.volumes,
		CapacityNamespace: ptr.Deref(o.Capacity, CapacityOptions{}).Namespace, Image: strings.TrimSpace(placeholder.Image),
	}
	if placeholder.Place != nil {
		config.Place = func(ctx context.Context, upper *corev1.Pod) (placement.Placement, error) {
			rules, err := placeholder.Place(ctx, upper)
			return placement.Placement(rules), err
		}
	}
	return config
}

// retirements are what Retire has to do beyond the volumes.
func (p *parts) retirements() (all []func(context.Context) error) {
	all = append(all, p.placement.Retire)
	if p.snapshots != nil {
		all = append(all, p.snapshots.Retire)
	}
	return all
}
