package production

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer"
	"github.com/tandem/tandem/syncer/inspect"
	"github.com/tandem/tandem/test/harness"
)

// A desk is where an administrator works: an empty folder, and a shell with the page's variables.
type desk struct {
	*testing.T
	// id names the test's namespace, owner and classes.
	id  string
	dir string
	env []string
}

func newDesk(t *testing.T) *desk {
	d := &desk{T: t, id: upper.Namespace(t), dir: t.TempDir()}
	assets, err := filepath.Abs(harness.Assets())
	d.must(err)
	path := []string{assets, filepath.Dir(harness.Build(t, "../../examples/syncer")), filepath.Dir(harness.Build(t, "../../examples/kubectl-tandem")), os.Getenv("PATH")}
	d.env = []string{
		"PATH=" + strings.Join(path, ":"), "HOME=" + d.dir, "KUBECONFIG=" + upper.Kubeconfig,
		// kubectl and the plugin run many times, each briefly.
		"GORACE=atexit_sleep_ms=0", "GOGC=800", "KUBECACHEDIR=" + filepath.Join(filepath.Dir(upper.Kubeconfig), "kubectl"),
		"UPPER=" + upper.Kubeconfig, "LOWER=" + lower.Kubeconfig, "IMAGE=images.test/syncer:v2",
		"OWNER=" + d.id, "NODE=" + virtualNode, "CLASS=" + d.id, "LOWER_CLASS=" + d.id + "-disks",
	}
	d.addClass(lower, d.id+"-disks", harness.Driver)
	return d
}

func (d *desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

// blocks returns the blocks of code under a heading of the page.
func (d *desk) blocks(heading string) []string {
	d.Helper()
	return harness.Blocks(d, "production.md", heading)
}

const clusters = `upper() { kubectl --kubeconfig "$UPPER" "$@"; }; lower() { kubectl --kubeconfig "$LOWER" "$@"; }`

// command returns the line of the page's installation that has these words.
func (d *desk) command(words string) string {
	d.Helper()
	for line := range strings.Lines(d.blocks("Install")[0]) {
		if strings.Contains(line, words) {
			return strings.TrimSpace(line)
		}
	}
	d.Fatalf("no command of the installation has %q", words)
	return ""
}

// part returns the command that installs one part, with further flags.
func (d *desk) part(name, flags string) string {
	d.Helper()
	return strings.Replace(d.command("install "+name), "$FLAGS", "$FLAGS "+flags, 1)
}

// try runs a script after the page's definition of FLAGS, and returns its standard output.
func (d *desk) try(script string) (string, error) {
	d.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(d.Context(), "/bin/sh", "-ec", clusters+"\n"+d.command("FLAGS=")+"\n"+script)
	cmd.Dir, cmd.Env, cmd.Stderr = d.dir, d.env, &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", script, err, output, &stderr)
	} else if strings.Contains(stderr.String(), "PodSecurity") {
		err = errors.New(stderr.String())
	}
	return string(output), err
}

func (d *desk) run(scripts ...string) string {
	d.Helper()
	output, err := d.try(strings.Join(scripts, "\n"))
	d.must(err)
	return output
}

// tandem is a run of the plugin on both clusters.
func (d *desk) tandem(args string) string {
	return "kubectl tandem " + args + ` --lower-kubeconfig "$LOWER"`
}

// await runs a script until its output matches.
func (d *desk) await(script, pattern string) (output string) {
	d.Helper()
	harness.Eventually(d.T, "output like "+pattern, func() (err error) {
		if output, err = d.try(script); err == nil && !regexp.MustCompile(pattern).MatchString(output) {
			return errors.New(output)
		}
		return err
	})
	return output
}

func (d *desk) expect(output, pattern string) {
	d.Helper()
	if !regexp.MustCompile(pattern).MatchString(output) {
		d.Fatalf("want output like %s, got:\n%s", pattern, output)
	}
}

// follow pastes the commands that the plugin has printed into a shell.
func (d *desk) follow(output string) {
	d.Helper()
	commands := regexp.MustCompile(`(?m)^    (kubectl|printf) .*$`).FindAllString(output, -1)
	if len(commands) == 0 {
		d.Fatalf("no command in:\n%s", output)
	}
	d.run(commands...)
}

func (d *desk) addClass(c *harness.Cluster, name, provisioner string) {
	d.Helper()
	_, err := c.Client.StorageV1().StorageClasses().Create(d.Context(),
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, AllowVolumeExpansion: ptr.To(true)}, metav1.CreateOptions{})
	d.must(err)
}

func (d *desk) addClaim(name string) {
	d.Helper()
	_, err := upper.Client.CoreV1().PersistentVolumeClaims(d.id).Create(d.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &d.id, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}, metav1.CreateOptions{})
	d.must(err)
}

// addPod has the scheduler place a claim whose class waits.
func (d *desk) addPod(claim string) {
	d.Helper()
	_, err := upper.Client.CoreV1().Pods(d.id).Create(d.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: claim},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "app", Image: "app"}},
			Volumes:    []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}},
		},
	}, metav1.CreateOptions{})
	d.must(err)
}

// awaitBound waits for an upper claim, and returns what the plugin says of it.
func (d *desk) awaitBound(name string) (c inspect.Claim) {
	d.Helper()
	harness.Eventually(d.T, name+" to be Bound", func() error {
		claim, err := upper.Client.CoreV1().PersistentVolumeClaims(d.id).Get(d.Context(), name, metav1.GetOptions{})
		if err == nil && claim.Status.Phase != corev1.ClaimBound {
			return errors.New(string(claim.Status.Phase))
		}
		return err
	})
	d.must(json.Unmarshal([]byte(d.await("kubectl tandem get "+name+" -n "+d.id+" -o json", `"state": "Bound"`)), &c))
	return c
}

// fileOn is a file on the disk of a lower claim.
func (d *desk) fileOn(lowerClaim string) (path string) {
	d.Helper()
	harness.Eventually(d.T, "the disk of "+lowerClaim, func() error {
		claim, err := lower.Client.CoreV1().PersistentVolumeClaims(d.id).Get(d.Context(), lowerClaim, metav1.GetOptions{})
		if err != nil || claim.Status.Phase != corev1.ClaimBound {
			return errors.Join(err, errors.New("it is not Bound"))
		}
		volume, err := lower.Client.CoreV1().PersistentVolumes().Get(d.Context(), claim.Spec.VolumeName, metav1.GetOptions{})
		if err == nil {
			path = filepath.Join(disks.Dir(volume), "data")
		}
		return err
	})
	return path
}

// write waits for an upper claim, and writes its name on its disk.
func (d *desk) write(name string) inspect.Claim {
	d.Helper()
	c := d.awaitBound(name)
	d.must(os.WriteFile(d.fileOn(c.LowerClaim), []byte(name), 0o600))
	return c
}

func (d *desk) assertHolds(lowerClaim, want string) {
	d.Helper()
	if got, err := os.ReadFile(d.fileOn(lowerClaim)); err != nil || string(got) != want {
		d.Fatalf("the disk of lower claim %s holds %q, want %q: %v", lowerClaim, got, want, err)
	}
}

const snapshotClass = `{"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotClass", "metadata": {"name": %q},
	"driver": %q, "deletionPolicy": "Delete"}`

// addSnapshotClasses makes the upper class $CLASS and the lower class $LOWER_CLASS.
func (d *desk) addSnapshotClasses() {
	d.Helper()
	d.create("upper", snapshotClass, d.id, syncer.StandInDriver)
	d.create("lower", snapshotClass, d.id+"-disks", harness.Driver)
}

func (d *desk) create(cluster, format string, args ...any) {
	d.Helper()
	d.run("echo '" + fmt.Sprintf(format, args...) + "' | " + cluster + " create --validate=false -f -")
}
