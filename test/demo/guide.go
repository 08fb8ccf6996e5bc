package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

const guideText = `
The upper cluster has one node, "virtual". The provider runs that node's pods in the lower cluster, which has the disks.
No container runs: a stand-in kubelet marks pods Running. The stock csi-provisioner and csi-resizer make and grow the
disks, through a CSI driver whose disks are temporary folders.

Paste this into another terminal. It names the two kubeconfigs:

  upper() { %[1]s --kubeconfig %[2]s "$@"; }
  lower() { %[1]s --kubeconfig %[3]s "$@"; }

Give three pods a disk each, and look at both clusters:

  upper apply -f %[4]s
  upper rollout status statefulset/db
  upper get pods,pvc -o wide
  lower get pods,pvc -o wide

Delete a pod, which comes back to the same disk, and grow that disk:

  upper delete pod db-0
  upper patch pvc data-db-0 -p '{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}'
  upper wait pvc/data-db-0 --for jsonpath='{.status.capacity.storage}'=2Gi
  lower get pods,pvc

Delete the claims, and the disks go:

  upper delete statefulset/db pvc/data-db-0 pvc/data-db-1 pvc/data-db-2
  lower get pods,pvc,pv

Ctrl-C here removes it all.
`

func (d *demo) guide() string {
	return fmt.Sprintf(guideText, quote(d.kubectl), quote(d.upper.Kubeconfig), quote(d.lower.Kubeconfig),
		quote(filepath.Join(d.root, "examples/provider/statefulset.yaml")))
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// quote makes a path one word to the shell.
func quote(path string) string {
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
