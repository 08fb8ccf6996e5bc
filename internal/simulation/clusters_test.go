package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/internal/fakecluster"
	"github.com/tandem/tandem/syncer"
)

const (
	driver = "disks.example.com"
	// sharedDriver runs in every cluster, and reaches the same storage from each.
	sharedDriver = "shared.example.com"
	// person is the client of users, schedulers and strangers. A syncer's client has its replica's name.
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
	name    string
	client  *fakecluster.Client
	api     typedcore.CoreV1Interface
	classes map[string]*class
	// sites have it as their upper cluster, and above as their lower one.
	sites, above []*site
	// volumes is its part of the ledger.
	volumes map[string]*volume
	// oldClaims and oldVolumes are what an API server that has fallen behind would list, if there is one.
	oldClaims  *corev1.PersistentVolumeClaimList
	oldVolumes *corev1.PersistentVolumeList
	snapshot   *snapshot
	// busy is set while its controllers may have work, which they put off until stalledUntil.
	busy         bool
	stalledUntil int
	// crowded is set while its scheduler finds no node for a placeholder.
	crowded bool
}

// site is a pair of clusters and the syncer between them. The owner's name is also that of the virtual node.
type site struct {
	name, owner  string
	upper, lower *cluster
	options      syncer.Options
	replicas     []*replica
	// retiring is set once Retire has been called, and retired once it has succeeded. Starting the syncer again
	// clears both, and sets returned.
	retiring, retired, returned bool
}

// class is a storage class.
type class struct {
	mode   storagev1.VolumeBindingMode
	policy corev1.PersistentVolumeReclaimPolicy
	// sites serve it. There is none for a class that its cluster provisions itself.
	sites []*site
}

// The upper classes that syncers serve. The upper cluster provisions "local" itself.
var servedClasses = []string{"shared", "placed", "placed-too", "east-only"}

func (s *sim) newCluster(name string, drivers ...string) *cluster {
	c := &cluster{name: name, Cluster: fakecluster.New(fakecluster.Options{Name: name, Seed: uint64(s.seed), Provisioners: drivers})}
	c.client = c.Client(person)
	c.api, c.classes, c.volumes = c.client.CoreV1(), map[string]*class{}, map[string]*volume{}
	return c
}

func (s *sim) addCluster(name string, drivers ...string) *cluster {
	c := s.newCluster(name, drivers...)
	s.clusters = append(s.clusters, c)
	return c
}

func (s *sim) addTop(name string) *cluster {
	top := s.addCluster(name, sharedDriver)
	s.ensureNamespace(top, "team")
	s.addClass(top, "local", sharedDriver, &class{mode: immediate, policy: oneOf(s, discard, retain)})
	s.tops = append(s.tops, top)
	return top
}

func (s *sim) build() {
	upper := s.addTop("upper")
	east := s.addSite("east", upper, s.addCluster("lower-east", driver, sharedDriver), s.drawOptions("east"))
	west := s.addSite("west", upper, s.addCluster("lower-west", driver, sharedDriver), s.drawOptions("west"))
	if s.has(chain) {
		s.addSite("deep", east.lower, s.addCluster("bottom", driver), s.drawOptions("deep"))
	}
	if s.has(secondUpper) {
		s.addSite("east-again", s.addTop("upper-again"), east.lower, east.options)
	}
	for i, name := range servedClasses {
		mode, policy := []storagev1.VolumeBindingMode{immediate, waits, waits, immediate}[i], oneOf(s, discard, discard, retain)
		for _, top := range s.tops {
			sites := slices.DeleteFunc(slices.Clone(top.sites), func(site *site) bool { return name == "east-only" && site == west })
			s.addClass(top, name, syncer.StandInDriver, &class{mode: mode, policy: policy, sites: sites})
		}
	}
	if s.has(volumeSnapshots) {
		s.addSnapshotClasses()
	}
	for _, c := range s.clusters {
		c.Observe(func(change fakecluster.Change) { s.observe(c, change) })
		c.OnDestroy(func(gone fakecluster.Disk) { s.diskDestroyed(c, gone) })
	}
}

func (s *sim) drawOptions(owner string) syncer.Options {
	options := syncer.Options{
		Owner: owner, Nodes: []string{owner}, Classes: map[string]string{}, Workers: 12, Patience: patience,
		DisableLowerFinalizer: s.chance(0.1),
	}
	if !s.has(migration) && s.chance(0.3) {
		options.MapNamespace = func(string) string { return "tenants" }
	}
	collects := 0.5
	if s.has(backups) {
		collects = 0.85 // Few other themes leave an orphan that may be deleted.
	}
	if s.chance(collects) {
		options.DeleteOrphansAfter, options.MaxOrphanShare = orphanGrace, oneOf(s, 0.5, 1)
	}
	if s.has(projection) {
		options.Projection = &syncer.ProjectionOptions{Drivers: []string{sharedDriver}}
	}
	if s.has(placement) && owner != "deep" {
		options.Capacity, options.Placeholder = &syncer.CapacityOptions{Namespace: "default"}, &syncer.PlaceholderOptions{}
	}
	s.logf("%s: DisableLowerFinalizer=%t MaxOrphanShare=%v", owner, options.DisableLowerFinalizer, options.MaxOrphanShare)
	return options
}

func (s *sim) addSite(name string, upper, lower *cluster, options syncer.Options) *site {
	site := &site{name: name, owner: options.Owner, upper: upper, lower: lower, options: options}
	site.replicas = []*replica{{name: name, site: site}}
	if s.has(replicas) {
		site.replicas = append(site.replicas, &replica{name: name + "'", site: site})
	}
	_, err := upper.api.Nodes().Create(s.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: site.owner}}, metav1.CreateOptions{})
	s.must(err)
	upper.sites, lower.above = append(upper.sites, site), append(lower.above, site)
	s.sites, s.replicas = append(s.sites, site), append(s.replicas, site.replicas...)
	return site
}

// addClass also adds the classes that it is mapped to, down to a cluster that has disks.
func (s *sim) addClass(c *cluster, name, provisioner string, added *class) {
	s.logf("%s has class %s: %s, %s", c.name, name, added.mode, added.policy)
	c.classes[name] = added
	_, err := c.client.StorageV1().StorageClasses().Create(s.ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner,
		VolumeBindingMode: &added.mode, ReclaimPolicy: &added.policy, AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{})
	s.must(err)
	for _, site := range added.sites {
		site.options.Classes[name] = "for-" + name
		if site.lower.classes["for-"+name] != nil {
			continue
		}
		below, provisioner := &class{mode: oneOf(s, immediate, waits), policy: oneOf(s, discard, discard, discard, retain), sites: site.lower.sites}, driver
		if len(below.sites) > 0 {
			provisioner = syncer.Provisioner
		}
		s.addClass(site.lower, "for-"+name, provisioner, below)
	}
}

func (s *sim) ensureNamespace(c *cluster, name string) {
	if _, err := c.api.Namespaces().Get(s.ctx, name, metav1.GetOptions{}); err != nil {
		_, err = c.api.Namespaces().Create(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		s.must(err)
	}
}

func (c *cluster) classOf(claim *pvc) *class { return c.classes[*claim.Spec.StorageClassName] }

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

func (s *sim) deleteVolume(c *cluster, volume *pv) {
	s.must(c.api.PersistentVolumes().Delete(s.ctx, volume.Name, metav1.DeleteOptions{}))
}

// again returns a claim as it is now, or nil if it has gone.
func (c *cluster) again(claim *pvc) *pvc {
	if now := c.Claim(claim.Namespace, claim.Name); now != nil && now.UID == claim.UID {
		return now
	}
	return nil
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

func claimUID(volume *pv) types.UID {
	if volume.Spec.ClaimRef == nil {
		return ""
	}
	return volume.Spec.ClaimRef.UID
}
