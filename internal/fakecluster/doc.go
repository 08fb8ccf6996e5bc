// Package fakecluster is a Kubernetes control plane in memory, for package
// syncertest, for simulation and for benchmarks.
//
// Its API server has versions, UIDs, preconditions, patches, finalizers, the
// status subresource, selectors, paging and resumable watches. Claims, volumes,
// storage classes and namespaces get their defaults, admission and validation.
// Other kinds are stored with only their metadata checked. Its controllers
// bind, protect, provision, resize, snapshot and delete as the stock ones do.
// test/contract holds both to the behaviour of a real control plane.
//
// What differs from a real cluster:
//
//   - There is no scheduler, kubelet, garbage collector or authorization, and
//     no server-side apply or managedFields. As on a cluster without kubelets,
//     a pod that has a node goes only when it is deleted with a grace period
//     of zero.
//   - Controllers never act on stale reads, and react at once where the stock
//     ones wait for a resync. [Cluster.Pause] makes them lag. Their only Event
//     is that of [Cluster.FailProvisioning].
//   - A request to stream a list is refused, and informers know not to ask.
//
// Everything works inside a testing/synctest bubble, provided that the cluster
// is made inside it. The only goroutines are the caller of [Cluster.Run] and
// one for each open watch.
package fakecluster
