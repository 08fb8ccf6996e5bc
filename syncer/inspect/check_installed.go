package inspect

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// tokenNotice is how long before its end a token is reported.
const tokenNotice = 30 * 24 * time.Hour

// installed is a Deployment of examples/syncer, as kubectl tandem install or the kustomize files make it.
type installed struct{ *appsv1.Deployment }

// flag returns the values that the syncer is given as --name=value.
func (d installed) flag(name string) (values []string) {
	for _, container := range d.Spec.Template.Spec.Containers {
		for _, arg := range container.Args {
			if value, found := strings.CutPrefix(arg, "--"+name+"="); found {
				values = append(values, value)
			}
		}
	}
	return values
}

func (d installed) serves(node *corev1.Node) bool {
	selector, err := labels.Parse(strings.Join(d.flag("node-label"), ","))
	return slices.Contains(d.flag("node"), node.Name) || err == nil && !selector.Empty() && selector.Matches(labels.Set(node.Labels))
}

func (c *checker) checkInstalled(ctx context.Context, nodes []*corev1.Node) {
	c.checkToken(c.LowerToken, "the given lower token", advise("Give the syncer a new one."))
	deployments, err := c.clusters[Upper].Client.AppsV1().Deployments(cmp.Or(c.Account.Namespace, "tandem")).
		List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=tandem-syncer"})
	if !c.readable("the installed syncers and their tokens", readError(Upper, err)) {
		return
	}
	for i := range deployments.Items {
		if d := (installed{&deployments.Items[i]}); slices.Contains(d.flag("owner"), c.Syncer.Owner) {
			c.checkCredential(ctx, d)
		} else {
			c.checkSharedClasses(d, nodes)
		}
	}
}

// checkSharedClasses notices that the installation of a further syncer has narrowed a class to its own nodes.
func (c *checker) checkSharedClasses(other installed, nodes []*corev1.Node) {
	theirs := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !other.serves(node) })
	for _, class := range c.servedClasses() {
		shared := slices.ContainsFunc(other.flag("class"), func(pair string) bool { return strings.HasPrefix(pair, class.Name+"=") })
		allowed := slices.ContainsFunc(theirs, func(node *corev1.Node) bool { return allows(class, node) })
		if shared && plan.ClassWaits(class) && len(theirs) > 0 && !allowed {
			c.report(SeverityError, advise("Run kubectl tandem install upper with --class-nodes, and a label of both syncers' nodes."),
				"Deployment %s serves upper class %s too, whose allowedTopologies match none of its nodes", other.Name, class.Name)
		}
	}
}

func (c *checker) checkCredential(ctx context.Context, d installed) {
	volumes := d.Spec.Template.Spec.Volumes
	i := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == "lower" && v.Secret != nil })
	if i < 0 {
		return
	}
	name := volumes[i].Secret.SecretName
	fix := advise("Apply what kubectl tandem install credential writes, with this owner, to the upper cluster.")
	if folded := strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(c.Syncer.Owner)); name != "lower-kubeconfig-"+folded {
		fix = advise("Put a new token into the kubeconfig that this Secret is made from, and apply it again.")
	}
	secret, err := c.clusters[Upper].Client.CoreV1().Secrets(d.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		c.report(SeverityError, fix, "Secret %s/%s does not exist, so the pods of Deployment %s cannot start", d.Namespace, name, d.Name)
	} else if c.readable("the lower token", readError(Upper, err)) {
		c.checkToken(tokenIn(secret), "the lower token in Secret "+d.Namespace+"/"+name, fix)
	}
}

// tokenIn is empty if the Secret's kubeconfig has another kind of credential.
func tokenIn(secret *corev1.Secret) string {
	config, err := clientcmd.Load(secret.Data["kubeconfig"])
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return ""
	}
	user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]
	if user == nil {
		return ""
	}
	return cmp.Or(string(secret.Data[user.TokenFile]), user.Token)
}

func (c *checker) checkToken(token, what string, fix Advice) {
	end, expires := expiryOf(token)
	switch left := time.Until(end); {
	case !expires:
	case left <= 0:
		c.report(SeverityError, fix, "%s expired at %s", what, end.Format(time.RFC3339))
	case left < tokenNotice:
		c.report(SeverityWarning, fix, "%s expires at %s, and no claim is served after that", what, end.Format(time.RFC3339))
	}
}

// expiryOf reads a JSON Web Token's exp claim. Whether the token is genuine is for the server to say.
func expiryOf(token string) (end time.Time, expires bool) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return end, false
	}
	var claims struct {
		Expiry int64 `json:"exp"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return end, false
	}
	return time.Unix(claims.Expiry, 0).UTC(), claims.Expiry != 0
}
