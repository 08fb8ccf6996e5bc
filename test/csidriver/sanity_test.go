package csidriver_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/tandem/tandem/test/csidriver"
	"github.com/tandem/tandem/test/internal/stock"
)

// idleNode answers the calls with which csi-sanity cleans up after each of its cases.
type idleNode struct{ csi.UnimplementedNodeServer }

func (idleNode) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return &csi.NodeGetCapabilitiesResponse{}, nil
}

func (idleNode) NodeUnpublishVolume(context.Context, *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	return &csi.NodeUnpublishVolumeResponse{}, nil
}

func TestControllerPassesCSISanity(t *testing.T) {
	sanity, err := stock.Program(t.Context(), "csi-sanity")
	must(t, err)
	s, dir := serve(t), t.TempDir()
	attributes := filepath.Join(dir, "attributes.yaml")
	must(t, os.WriteFile(attributes, []byte(csidriver.ParamTier+": gold\n"), 0o600))

	output, err := exec.CommandContext(t.Context(), sanity, "--csi.endpoint="+s.address,
		"--csi.mountdir="+filepath.Join(dir, "mount"), "--csi.stagingdir="+filepath.Join(dir, "staging"),
		"--csi.testvolumemutableparameters="+attributes, "--ginkgo.no-color", "--ginkgo.seed=1",
		"--ginkgo.skip=Node Service|volume lifecycle").CombinedOutput()
	summary := regexp.MustCompile(`SUCCESS! -- (\d+) Passed.*`).FindSubmatch(output)
	if err != nil || summary == nil {
		t.Fatalf("csi-sanity: %v\n%s", err, output)
	}
	t.Logf("%s", summary[0])
	// It skips the cases of a capability that the driver does not announce.
	const want = 49
	if passed, _ := strconv.Atoi(string(summary[1])); passed < want {
		t.Errorf("%d cases passed, want at least %d", passed, want)
	}
	if left, err := os.ReadDir(s.root); err != nil || len(left) > 0 {
		t.Errorf("directories are left: %v, %v", left, err)
	}
}
