package simulation

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

const (
	driver = "disks.example.com"
	// person is the client of users, schedulers and strangers. A syncer's client has its owner's name.
	person = "person"

	immediate = storagev1.VolumeBindingImmediate
	waits     = storagev1.VolumeBindingWaitForFirstConsumer
	retain    = corev1.PersistentVolumeReclaimRetain
	discard   = corev1.PersistentVolumeReclaimDelete

	patience    = 15 * time.Second
	orphanGrace = 45 * time.Second
)

// Few names, so that they are used again and again.
var (
	namespaces = []string{"default", "team"}
	claimNames = []string{"db", "log", "web"}
)

type cluster struct {
	*fakecluster.Cluster
	name   string
	client *fakecluster.Client
	api    typedcore.CoreV1Interface
	modes  map[string]storagev1.VolumeBindingMode // By class.
	// oldClaims and oldVolumes are what an API server that has fallen behind would list, if there is one.
	oldClaims  *corev1.PersistentVolumeClaimList
	oldVolumes *corev1.PersistentVolumeList
	// busy is set while its controllers may have work, which they put off until stalledUntil.
	busy         bool
	stalledUntil int
}

// site is a lower cluster and its syncer. The owner's name is also that of the virtual node.
type site struct {
	owner   string
	lower   *cluster
	options syncer.Options
	// process is nil while the syncer is down, which lasts until restartAt.
	process   *process
	restartAt int
	starts    int
	requests  int
}

// class is an upper storage class.
type class struct {
	name   string
	mode   storagev1.VolumeBindingMode
	policy corev1.PersistentVolumeReclaimPolicy
	// sites serve it. There is none for a class that the upper cluster provisions itself.
	sites []*site
}

func (s *sim) newCluster(name string) *cluster {
	c := &cluster{name: name, Cluster: fakecluster.New(fakecluster.Options{Name: name, Seed: uint64(s.seed), Provisioners: []string{driver}})}
	c.client = c.Client(person)
	c.api, c.modes = c.client.CoreV1(), map[string]storagev1.VolumeBindingMode{}
	return c
}

func (s *sim) clusters() []*cluster { return []*cluster{s.upper, s.sites[0].lower, s.sites[1].lower} }

func (s *sim) build() {
	s.upper = s.newCluster("upper")
	s.ensureNamespace(s.upper, "team")
	for _, owner := range []string{"east", "west"} {
		site := &site{owner: owner, lower: s.newCluster("lower-" + owner), options: syncer.Options{
			Owner: owner, Nodes: []string{owner}, Classes: map[string]string{}, Workers: 12, Patience: patience,
		}}
		if s.chance(0.3) {
			site.options.MapNamespace = func(string) string { return "tenants" }
		}
		if s.chance(0.4) {
			site.options.DeleteOrphansAfter, site.options.MaxOrphanShare = orphanGrace, oneOf(s, 0.5, 1)
		}
		s.sites = append(s.sites, site)
	}
	s.addClass("shared", immediate, s.sites...)
	s.addClass("placed", waits, s.sites...)
	s.addClass("placed-too", waits, s.sites...)
	s.addClass("east-only", immediate, s.sites[0])
	s.addClass("local", immediate)
	for _, c := range s.clusters() {
		c.Observe(func(change fakecluster.Change) { s.observe(c, change) })
		c.OnDestroy(func(disk fakecluster.Disk) { s.destroyed(c, disk) })
	}
}

func (s *sim) addClass(name string, mode storagev1.VolumeBindingMode, sites ...*site) {
	c := &class{name: name, mode: mode, policy: oneOf(s, discard, discard, retain), sites: sites}
	s.classes = append(s.classes, c)
	provisioner := syncer.Provisioner
	if len(sites) == 0 {
		provisioner = driver
	}
	s.createClass(s.upper, name, provisioner, mode, c.policy)
	for _, site := range sites {
		site.options.Classes[name] = "for-" + name
		s.createClass(site.lower, "for-"+name, driver, oneOf(s, immediate, waits), oneOf(s, discard, discard, discard, retain))
	}
}

func (s *sim) createClass(c *cluster, name, provisioner string, mode storagev1.VolumeBindingMode, policy corev1.PersistentVolumeReclaimPolicy) {
	s.logf("%s has class %s: %s, %s", c.name, name, mode, policy)
	c.modes[name] = mode
	_, err := c.client.StorageV1().StorageClasses().Create(s.ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner,
		VolumeBindingMode: &mode, ReclaimPolicy: &policy, AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{})
	s.must(err)
}

func (s *sim) ensureNamespace(c *cluster, name string) {
	if _, err := c.api.Namespaces().Get(s.ctx, name, metav1.GetOptions{}); err != nil {
		_, err = c.api.Namespaces().Create(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		s.must(err)
	}
}

func (s *sim) classOf(claim *pvc) *class {
	for _, c := range s.classes {
		if c.name == *claim.Spec.StorageClassName {
			return c
		}
	}
	return nil
}

func (s *sim) editClaim(c *cluster, claim *pvc, change func(*pvc)) {
	claim = claim.DeepCopy()
	change(claim)
	_, err := c.api.PersistentVolumeClaims(claim.Namespace).Update(s.ctx, claim, metav1.UpdateOptions{})
	s.must(err)
}

func (s *sim) editVolume(c *cluster, volume *pv, change func(*pv)) {
	volume = volume.DeepCopy()
	change(volume)
	_, err := c.api.PersistentVolumes().Update(s.ctx, volume, metav1.UpdateOptions{})
	s.must(err)
}

func (s *sim) deleteClaim(c *cluster, claim *pvc) {
	s.must(c.api.PersistentVolumeClaims(claim.Namespace).Delete(s.ctx, claim.Name, metav1.DeleteOptions{}))
}

// claimOf returns the claim that a volume is bound or being bound to, or nil.
func (c *cluster) claimOf(volume *pv) *pvc {
	if volume == nil || volume.Spec.ClaimRef == nil {
		return nil
	}
	ref := volume.Spec.ClaimRef
	claim := c.Claim(ref.Namespace, ref.Name)
	if claim == nil || claim.UID != ref.UID || claim.Spec.VolumeName != "" && claim.Spec.VolumeName != volume.Name {
		return nil
	}
	return claim
}

func terminating(obj metav1.Object) bool { return obj.GetDeletionTimestamp() != nil }
func alive(claim *pvc) bool              { return claim != nil && !terminating(claim) }
func bound(claim *pvc) bool              { return alive(claim) && claim.Status.Phase == corev1.ClaimBound }
func retained(volume *pv) bool           { return volume.Spec.PersistentVolumeReclaimPolicy == retain }
func selectedNode(claim *pvc) string     { return claim.Annotations[volumehelper.AnnSelectedNode] }

type described struct{ fakecluster.Object }

func (d described) String() string { return describe(d.Object) }

// describe gives what the steps show of an object.
func describe(obj fakecluster.Object) string {
	var text string
	switch obj := obj.(type) {
	case *pvc:
		text = fmt.Sprintf("claim %s/%s(%s) %s class=%s size=%s volume=%s node=%s for=%s", obj.Namespace, obj.Name, obj.UID, obj.Status.Phase,
			*obj.Spec.StorageClassName, obj.Spec.Resources.Requests.Storage(), obj.Spec.VolumeName, selectedNode(obj), obj.Annotations[keyUpperVolume])
	case *pv:
		text = fmt.Sprintf("volume %s %s %s", obj.Name, obj.Status.Phase, obj.Spec.PersistentVolumeReclaimPolicy)
		if ref := obj.Spec.ClaimRef; ref != nil {
			text += fmt.Sprintf(" claim=%s/%s(%s)", ref.Namespace, ref.Name, ref.UID)
		}
		if record := recordOf(obj); record.LowerClaim.UID != "" {
			text += fmt.Sprintf(" lower=%s disk=%s", record.LowerClaim.UID, record.LowerVolume.Name)
		}
		if obj.Annotations[keyLost] != "" {
			text += " lost"
		}
	default:
		text = fmt.Sprintf("%T %s", obj, obj.GetName())
	}
	if terminating(obj) {
		text += " terminating, held by " + strings.Join(obj.GetFinalizers(), ",")
	}
	return text + " v" + obj.GetResourceVersion()
}
