// Package move_test moves claims between two lower clusters with real nodes, and reads how full their disks are. The tests
// play the provider. Syncers and mover have only the rights that the manual gives them.
package move_test

import (
	"context"
	"errors"
	"flag"
	"strings"
	"sync"
	"testing"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

// site is a control plane. The name of a lower one is also its syncer's owner. Its virtual node has another.
type site struct {
	*harness.Cluster
	name                 string
	asSyncer, asMover    *rest.Config
	node                 *harness.Node
	disks                *harness.Provisioner
	syncer               *syncer.Syncer
	lowerClass           string
	mapsSomeOfNamespaces bool
}

// The disks of east are made at once. Those of west wait for a pod, and so do their upper claims.
var (
	upper = &site{name: "upper"}
	east  = &site{name: "east", lowerClass: "immediate"}
	west  = &site{name: "west", lowerClass: "waits", mapsSomeOfNamespaces: true}
)

func (s *site) virtualNode() string { return "virtual-" + s.name }

func (s *site) mapNamespace(name string) string {
	if s.mapsSomeOfNamespaces && strings.HasPrefix(name, "mapped-") {
		return "below-" + name
	}
	return name
}

func TestMain(m *testing.M) {
	klog.SetLogger(klog.Logger{})
	_ = flag.Set("test.parallel", "8") // The tests mostly wait for kubelets. The command line overrides this.
	harness.Main(m, func(ctx context.Context) (func(), error) {
		if harness.CheckNode() != nil {
			return nil, nil // Each test says why.
		}
		var errs [3]error
		var all sync.WaitGroup
		all.Go(func() { errs[0] = startUpper(ctx) })
		all.Go(func() { errs[1] = east.startLower(ctx) })
		all.Go(func() { errs[2] = west.startLower(ctx) })
		all.Wait()
		err := errors.Join(errs[:]...)
		if err == nil {
			err = errors.Join(east.startSyncer(ctx), west.startSyncer(ctx))
		}
		return func() { upper.Stop(); east.Stop(); west.Stop() }, err
	})
}

func (s *site) start(ctx context.Context, assets, side, provisioner string) (err error) {
	if s.Cluster, err = harness.Start(ctx, harness.Options{Assets: assets, NodeProxy: side == "lower"}); err != nil {
		return err
	}
	if s.asSyncer, _, err = s.Deploy(ctx, side); err != nil {
		return err
	}
	if err := s.Apply(ctx, "testdata/"+side+".yaml"); err != nil {
		return err
	}
	if s.asMover, _, err = s.ServiceAccount(ctx, "tandem", "mover"); err != nil {
		return err
	}
	waits := new(storagev1.VolumeBindingWaitForFirstConsumer)
	for _, class := range []storagev1.StorageClass{
		{ObjectMeta: metav1.ObjectMeta{Name: "immediate"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "waits"}, VolumeBindingMode: waits},
		{ObjectMeta: metav1.ObjectMeta{Name: "retains"}, VolumeBindingMode: waits, ReclaimPolicy: new(retain)},
		{ObjectMeta: metav1.ObjectMeta{Name: "waits-in-both"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "east-only"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "small-in-west"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "missing-in-west"}},
	} {
		class.Provisioner, class.AllowVolumeExpansion = provisioner, new(true)
		if _, err := s.Client.StorageV1().StorageClasses().Create(ctx, &class, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func startUpper(ctx context.Context) error {
	if err := upper.start(ctx, harness.UpperAssets(), "upper", syncer.StandInDriver); err != nil {
		return err
	}
	return errors.Join(upper.AddNode(ctx, east.virtualNode(), nil), upper.AddNode(ctx, west.virtualNode(), nil))
}

func (s *site) startLower(ctx context.Context) (err error) {
	if err := s.start(ctx, harness.LowerAssets(), "lower", harness.Driver); err != nil {
		return err
	}
	if s.node, err = s.StartNode(ctx, s.name); err != nil {
		return err
	}
	s.disks, err = s.StartStorage(ctx, harness.StorageOptions{Node: s.node})
	return err
}

func (s *site) startSyncer(ctx context.Context) (err error) {
	options := syncer.Options{Owner: s.name, Nodes: []string{s.virtualNode()}, MapNamespace: s.mapNamespace, Classes: map[string]string{}}
	for _, class := range []string{"immediate", "waits", "retains", "east-only", "small-in-west", "missing-in-west"} {
		options.Classes[class] = s.lowerClass
	}
	options.Classes["waits-in-both"] = "waits"
	if s == west {
		delete(options.Classes, "east-only")
		options.Classes["small-in-west"], options.Classes["missing-in-west"] = "small-in-west", "absent"
		options.Placeholder = &syncer.PlaceholderOptions{Image: harness.ShellImage}
	}
	var clusters [2]syncer.Cluster
	for i, config := range []*rest.Config{upper.asSyncer, s.asSyncer} {
		client := kubernetes.NewForConfigOrDie(config)
		clusters[i] = syncer.Cluster{Client: client, Informers: informers.NewSharedInformerFactory(client, 0)}
	}
	if s.syncer, err = syncer.New(clusters[0], clusters[1], options); err != nil {
		return err
	}
	clusters[0].Informers.Start(ctx.Done())
	clusters[1].Informers.Start(ctx.Done())
	ended := make(chan error, 1)
	go func() { ended <- s.syncer.Run(ctx) }()
	select {
	case err := <-ended:
		return err
	case <-s.syncer.Ready():
		return nil
	}
}
