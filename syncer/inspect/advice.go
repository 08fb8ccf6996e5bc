package inspect

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Side names one of the two clusters.
type Side string

// The sides.
const (
	Upper Side = "upper"
	Lower Side = "lower"
)

// Advice is what a person can do next. The zero value: nothing needs doing.
type Advice struct {
	Text string `json:"text"`
	// Commands are run in order, each only if the one before it has succeeded. There may be none.
	Commands []Command `json:"commands,omitempty"`
}

// Command is a run of kubectl. A file that it names is one of this module's.
type Command struct {
	Cluster Side `json:"cluster"`
	// Args leave out the word kubectl, and the choice of cluster. They are not quoted for a shell.
	Args []string `json:"args"`
	// Input is its standard input.
	Input string `json:"input,omitempty"`
}

func advise(format string, args ...any) Advice { return Advice{Text: fmt.Sprintf(format, args...)} }

// run adds a command. A name that stands as an argument of its own must be an existing object's, or have been
// validated: one from a record could begin with a dash.
func (a Advice) run(side Side, args ...string) Advice {
	a.Commands = append(a.Commands, Command{Cluster: side, Args: args})
	return a
}

func look(side Side, claim *pvc, format string, args ...any) Advice {
	return advise(format, args...).run(side, "describe", "pvc", "-n", claim.Namespace, claim.Name)
}

func (a Advice) apply(side Side, manifest string) Advice {
	return a.run(side, "apply", "-f", "deploy/"+manifest+".yaml")
}

const retainPatch = `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`

// retain adds the command that sets an upper volume to Retain, if it needs that.
func (a Advice) retain(volume *pv) Advice {
	if volume == nil || record.OwnerOf(volume) == "" || record.Keeps(volume) {
		return a
	}
	return a.run(Upper, "patch", "pv", volume.Name, "-p", retainPatch)
}

// reserve keeps a released volume for a claim by name. It fails if the volume has been given to another claim meanwhile.
func (a Advice) reserve(side Side, volume *pv, claim cache.ObjectName) Advice {
	const patch = `[{"op":"test","path":"/spec/claimRef/uid","value":%q},` +
		`{"op":"replace","path":"/spec/claimRef","value":{"namespace":%q,"name":%q}}]`
	return a.run(side, "patch", "pv", volume.Name, "--type=json",
		"-p", fmt.Sprintf(patch, volume.Spec.ClaimRef.UID, claim.Namespace, claim.Name))
}

func offerable(lower *pvc) bool {
	return lower.Status.Phase == corev1.ClaimBound && !record.Terminating(lower)
}

func (a Advice) offer(lower *pvc, owner string, to cache.ObjectName) Advice {
	return a.run(Lower, "annotate", "--overwrite", "pvc",
		"-n", lower.Namespace, lower.Name, record.AnnOffer+"="+record.Offer{Owner: owner, To: to}.String())
}

// createClaim uses create, which fails if somebody has taken the name meanwhile.
func (a Advice) createClaim(side Side, name cache.ObjectName, spec corev1.PersistentVolumeClaimSpec) Advice {
	manifest, _ := json.Marshal(struct { // API objects always marshal.
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ObjectMeta                `json:"metadata"`
		Spec            corev1.PersistentVolumeClaimSpec `json:"spec"`
	}{metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}, metav1.ObjectMeta{Namespace: name.Namespace,
		Name: name.Name}, spec})
	a.Commands = append(a.Commands, Command{Cluster: side, Args: []string{"create", "-f", "-"}, Input: string(manifest)})
	return a
}
