package bench

import (
	"context"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/test/harness"
)

const (
	class, node = "disks", "node"
	unlimited   = -1
)

// startCluster gives a cluster whose class waits a scheduler and a node.
func startCluster(b *testing.B, provisioner string, waits bool) *harness.Cluster {
	cluster, err := harness.Start(b.Context(), harness.Options{NoScheduler: !waits})
	must(b, err)
	b.Cleanup(cluster.Stop)
	storageClass := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: class}, Provisioner: provisioner}
	if waits {
		storageClass.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
		must(b, cluster.AddNode(b.Context(), node, nil))
	}
	if provisioner == harness.Driver {
		_, err = cluster.StartProvisioner(b.Context())
		must(b, err)
	}
	_, err = cluster.Client.StorageV1().StorageClasses().Create(b.Context(), storageClass, metav1.CreateOptions{})
	must(b, err)
	return cluster
}

type setup struct {
	qps                 float32
	resync              time.Duration
	waits, placeholders bool
}

type pair struct {
	upper, lower *harness.Cluster
	syncer       *syncer.Syncer
	requests     harness.Recorder
	stop         func()
}

// startPair runs a syncer with default options under the shipped RBAC.
func startPair(b *testing.B, s setup) *pair {
	p := &pair{upper: startCluster(b, syncer.StandInDriver, s.waits), lower: startCluster(b, harness.Driver, s.waits)}
	options := syncer.Options{Owner: "bench", Nodes: []string{node}, Classes: map[string]string{class: class}}
	connect := func(cluster *harness.Cluster, side string) syncer.Cluster {
		must(b, cluster.Apply(b.Context(), "../../deploy/"+side+".yaml"))
		if s.placeholders {
			options.Placeholder = &syncer.PlaceholderOptions{Image: "pause"}
		}
		config, _, err := cluster.ServiceAccount(b.Context(), "tandem", "syncer")
		must(b, err)
		config.QPS, config.Burst, config.RateLimiter = s.qps, rest.DefaultBurst, nil
		client, err := kubernetes.NewForConfig(p.requests.Wrap(config))
		must(b, err)
		return syncer.Cluster{Client: client, Informers: informers.NewSharedInformerFactoryWithOptions(client, s.resync, informers.WithTransform(syncer.Transform))}
	}
	up, down := connect(p.upper, "upper"), connect(p.lower, "lower")
	var err error
	p.syncer, err = syncer.New(up, down, options)
	must(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	up.Informers.Start(ctx.Done())
	down.Informers.Start(ctx.Done())
	done := make(chan error, 1)
	go func() { done <- p.syncer.Run(ctx) }()
	<-p.syncer.Ready()
	p.stop = func() {
		cancel()
		must(b, <-done)
		p.upper.Stop()
		p.lower.Stop()
	}
	return p
}

// sendPodsDown does a provider's part for each upper pod that has been scheduled.
func (p *pair) sendPodsDown(b *testing.B) (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	var all sync.WaitGroup
	send := func(upper *corev1.Pod) error {
		lower, err := p.syncer.PreparePod(ctx, upper)
		if err == nil {
			lower.ObjectMeta = metav1.ObjectMeta{Namespace: lower.Namespace, Name: lower.Name}
			_, err = p.lower.Client.CoreV1().Pods(lower.Namespace).Create(ctx, &corev1.Pod{ObjectMeta: lower.ObjectMeta, Spec: lower.Spec}, metav1.CreateOptions{})
		}
		return err
	}
	factory := informers.NewSharedInformerFactoryWithOptions(p.upper.Client, 0,
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.FieldSelector = "spec.nodeName=" + node }))
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
		all.Go(func() {
			for send(obj.(*corev1.Pod)) != nil && ctx.Err() == nil {
				time.Sleep(100 * time.Millisecond)
			}
		})
	}})
	must(b, err)
	factory.Start(ctx.Done())
	return func() { cancel(); factory.Shutdown(); all.Wait() }
}
