package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tandem/tandem/test/harness"
)

const guideText = `
The upper cluster has two virtual nodes, "east" and "west". Each runs its pods in a lower cluster, which has the disks.
The stock CSI programs make, grow and snapshot the disks, through a CSI driver whose disks are temporary.
%[7]s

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
%[8]s
Delete a pod, which comes back to the same disk, and grow that disk:

  upper delete pod db-0
  upper patch pvc data-db-0 -p '{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}'
  upper wait pvc/data-db-0 --for jsonpath='{.status.capacity.storage}'=2Gi --timeout 2m
  west get pods,pvc
%[9]s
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
%[10]s
Delete the snapshot and the claims, and the disks go:

  upper delete statefulset/db pod/restored volumesnapshot/db-0
  upper delete pvc --all
  west get pods,pvc,pv

Ctrl-C here removes it all.
`

// The parts of the guide that need a real node.
const (
	aboutRealNodes = `Each lower cluster has a real kubelet, with no network and so no image to pull. "busybox:1.37" is this machine's own
shell and coreutils there.`
	writeFile = `
Write a file:

  upper exec db-0 -- sh -c 'echo hello >/data/note'
`
	findFile = `
The file is still there, and the pod sees the new size:

  upper wait pod/db-0 --for condition=Ready --timeout 2m
  upper exec db-0 -- sh -c 'cat /data/note; df -h /data'
`
	findCopy = `
The copy has the file too:

  upper exec restored -- cat /data/note
  upper logs restored
`
)

func (d *demo) guide() string {
	about, write, find, findAgain := aboutRealNodes, writeFile, findFile, findCopy
	if err := harness.CheckNode(); err != nil {
		about = "No container runs, and a stand-in kubelet marks pods Running, because " + err.Error() + "."
		write, find, findAgain = "", "", ""
	}
	example := func(name string) string { return quote(filepath.Join(d.root, "examples/provider", name)) }
	return fmt.Sprintf(guideText, quote(d.kubectl), quote(d.upper.Kubeconfig), quote(d.east.Kubeconfig), quote(d.west.Kubeconfig),
		example("statefulset.yaml"), example("snapshot.yaml"), about, write, find, findAgain)
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// quote makes a path one word to the shell.
func quote(path string) string {
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
