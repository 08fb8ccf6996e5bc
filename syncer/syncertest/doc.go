// Package syncertest gives a host's tests an upper and a lower cluster in memory, ready for syncer.New.
//
// PVCs bind, disks are made, resized, cloned, snapshotted and destroyed, and finalizers and preconditions work as on a real
// API server. The repository's contract test holds that part to a real control plane. A pair starts in milliseconds, opens no
// port, and works inside a testing/synctest bubble, where the syncer's waits take no time.
//
// # Pods
//
// Each cluster has a simple scheduler. It takes the first node that a pod's node selector and required node affinity match, and
// looks at no other rule, request or taint. It sets selected-node on the pod's WaitForFirstConsumer PVCs, and nodeName once they
// are all Bound. A pod on the lower node becomes Running, and goes as soon as it is deleted. No container runs. In the upper
// cluster, the host under test is the kubelet.
//
// # What is missing
//
// There is no authorization, admission webhook, garbage collector, workload controller, ephemeral volume controller, server-side
// apply or REST client. Kinds other than PVCs, PVs, StorageClasses and namespaces have only their metadata validated.
package syncertest
