package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

const guideText = `
The upper cluster has two virtual nodes, "east" and "west". Each runs its pods in a lower cluster, which has the disks.
No container runs: a stand-in kubelet marks pods Running. The stock CSI programs make, grow and snapshot the
disks, through a CSI driver whose disks are temporary folders.

Paste this into another terminal. It names the three kubeconfigs:

  upper() { %[1]s --kubeconfig %[2]s "$@"; }
  east() { %[1]s --kubeconfig %[3]s "$@"; }
  west() { %[1]s --kubeconfig %[4]s "$@"; }

See the room that each lower cluster shows, and then leave east without quota:

  upper get csistoragecapacities -n tandem -o 'custom-columns=NODE:.nodeTopology.matchExpressions[0].values[0],ROOM:.capacity'
  east create quota no-disks --hard persistentvolumeclaims=0

Give three pods a disk each. The scheduler would spread them, but east hands its claim back, and all go west:

  upper apply -f %[5]s
  upper rollout status statefulset/db
  upper get pods,pvc -o wide
  upper get events --field-selector source=tandem-syncer,type=Warning
  west get pods,pvc -o wide

Delete a pod, which comes back to the same disk, and grow that disk:

  upper delete pod db-0
  upper patch pvc data-db-0 -p '{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}'
  upper wait pvc/data-db-0 --for jsonpath='{.status.capacity.storage}'=2Gi
  west get pods,pvc

Lift the quota. Once east shows room again, the next pod goes there:

  east delete quota no-disks
  upper wait csistoragecapacities -n tandem -l tandem.internal/owner=east --for jsonpath='{.capacity}'=100Gi --timeout 2m
  upper scale statefulset/db --replicas 4
  upper rollout status statefulset/db
  east get pods,pvc

Take a snapshot of the first disk, and restore it for a new pod, which goes west too:

  upper apply -f %[6]s
  upper wait pod/restored --for condition=Ready --timeout 2m
  upper get volumesnapshot/db-0 pod/restored -o wide
  west get volumesnapshots,pvc

Delete the snapshot and the claims, and the disks go:

  upper delete statefulset/db pod/restored volumesnapshot/db-0
  upper delete pvc --all
  west get pods,pvc,pv

Ctrl-C here removes it all.
`

func (d *demo) guide() string {
	return fmt.Sprintf(guideText, quote(d.kubectl), quote(d.upper.Kubeconfig), quote(d.east.Kubeconfig), quote(d.west.Kubeconfig),
		quote(filepath.Join(d.root, "examples/provider/statefulset.yaml")), quote(filepath.Join(d.root, "examples/provider/snapshot.yaml")))
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// quote makes a path one word to the shell.
func quote(path string) string {
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
