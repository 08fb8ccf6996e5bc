package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/tandem/tandem/syncer/inspect"
)

func secretName(owner string) string { return "lower-kubeconfig" + suffixFor(owner) }

// writeCredential has no default place for the token, so that it never lands in a terminal or in Git unasked.
func writeCredential(ctx context.Context, s *session) error {
	owner := s.syncer.options.Owner
	switch {
	case owner == "":
		return errors.New("--owner is required")
	case len(validation.IsValidLabelValue(owner)) > 0:
		return fmt.Errorf("--owner %q is not a valid label value", owner)
	case s.install.to == "":
		return errors.New("say where the credential goes: --to FILE, or --to - for standard output")
	case s.install.tokenDuration < 10*time.Minute:
		return errors.New("--token-duration must be at least 10m")
	}
	if server := s.install.lowerServer; server != "" {
		if u, err := url.Parse(server); err != nil || u.Scheme != "https" || u.Host == "" {
			return fmt.Errorf("--lower-server %q is not an https URL", server)
		}
	}
	token, err := requestToken(ctx, s)
	if err != nil {
		return err
	}
	kubeconfig, err := syncersKubeconfig(s)
	if err != nil {
		return fmt.Errorf("the kubeconfig of the lower cluster: %w", err)
	}
	m := manifest{
		&corev1.Namespace{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
			ObjectMeta: metav1.ObjectMeta{Name: installNamespace},
		},
		&corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			ObjectMeta: metav1.ObjectMeta{Namespace: installNamespace, Name: secretName(owner), Labels: labelsFor(owner)},
			Data:       map[string][]byte{"kubeconfig": kubeconfig, "token": []byte(token.Token)},
		},
	}
	if s.install.to == "-" {
		err = m.print(s.out, s.json)
	} else {
		err = writePrivately(s.install.to, m, s.json)
	}
	if err == nil {
		expiry := token.ExpirationTimestamp.UTC().Format(time.RFC3339)
		fmt.Fprintf(s.notes, "The token expires at %s. Run this command again before then.\n", expiry)
	}
	return err
}

func requestToken(ctx context.Context, s *session) (*authenticationv1.TokenRequestStatus, error) {
	lower, err := s.connect(inspect.Lower)
	if err != nil {
		return nil, err
	}
	request := &authenticationv1.TokenRequest{}
	request.Spec.ExpirationSeconds = new(int64(s.install.tokenDuration.Seconds()))
	answer, err := lower.Client.CoreV1().ServiceAccounts(installNamespace).CreateToken(ctx, installAccount, request, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) {
		return nil, errors.New("the lower cluster has no service account tandem/syncer: first apply kubectl tandem install lower there")
	} else if err != nil {
		return nil, fmt.Errorf("cannot get a token from the lower cluster: %w", err)
	}
	return &answer.Status, nil
}

// syncersKubeconfig takes the server from the user's kubeconfig, and none of the user's credentials. It names the token as a file
// beside it, which client-go reads again each minute, so that a new token needs no restart.
func syncersKubeconfig(s *session) ([]byte, error) {
	at := s.addressOf(inspect.Lower)
	users, err := at.config().RawConfig()
	if err != nil {
		return nil, err
	}
	users.CurrentContext = cmp.Or(at.context, users.CurrentContext)
	if err := cmp.Or(clientcmdapi.MinifyConfig(&users), clientcmdapi.FlattenConfig(&users)); err != nil {
		return nil, err
	}
	cluster := users.Clusters[users.Contexts[users.CurrentContext].Cluster]
	if cluster == nil {
		return nil, fmt.Errorf("context %s names no cluster", users.CurrentContext)
	}
	cluster.Server, cluster.Extensions = cmp.Or(s.install.lowerServer, cluster.Server), nil
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lower": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{installAccount: {TokenFile: "token"}},
		Contexts:       map[string]*clientcmdapi.Context{"lower": {Cluster: "lower", AuthInfo: installAccount}},
		CurrentContext: "lower",
	})
}

// writePrivately also closes a file that exists to other users, before the token is in it.
func writePrivately(path string, m manifest, asJSON bool) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		err = file.Chmod(0o600)
	}
	if err == nil {
		err = m.print(file, asJSON)
	}
	return errors.Join(err, file.Close())
}
