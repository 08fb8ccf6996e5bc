//go:build linux

package move_test

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tandem/tandem/syncer/move"
)

const awkwardFiles = `
	mkdir -p lost+found empty private/deep "$(printf 'd%.0s' {1..200})/$(printf 'e%.0s' {1..200})"
	for name in 'a b' -rf $'new\nline' $'\xff\xfe' 'ünï' '*' 'back\slash' .hidden "$(printf 'n%.0s' {1..255})"; do
		echo "$name" >"./$name"
	done
	: >nothing; mkfifo pipe; seq 1000 >private/deep/secret
	echo twins >linked; ln linked private/twin; ln -s /nowhere dangling; ln -s private/deep relative
	truncate -s 64M sparse; echo middle | dd of=sparse bs=1M seek=20 conv=notrunc status=none
	chown -R 1000:2000 private; chown -h 3000:4000 dangling; chown 5:6 linked; chown 70:70 .
	chmod 0 private/deep/secret; chmod 500 private; chmod 6755 linked; chmod 1777 empty; chmod 2750 .
	touch -d '1969-07-20 20:17:40.5' nothing; touch -d '2100-01-01 00:00:00.123456789' pipe; touch -h -d @1 dangling`

// attributes are as the machine sees them, for which the node's users begin at 200000, or 0x30d40.
var attributes = map[string]string{
	"user.origin": "east",
	// user::rw-, user:7:r--, group::r--, mask::r--, other::---
	"system.posix_acl_access": "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\x47\x0d\x03\x00" +
		"\x04\x00\x04\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff",
	// cap_net_bind_service=p, for the node's root
	"security.capability": "\x00\x00\x00\x03" + "\x00\x04\x00\x00" + strings.Repeat("\x00", 12) + "\x40\x0d\x03\x00",
}

// onlyWebSockets stands for a proxy that does not carry SPDY.
func onlyWebSockets(_ *site, config *rest.Config) *rest.Config {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/exec") {
				return nil, errors.New("the upgrade is refused")
			}
			return next.RoundTrip(req)
		})
	})
	return config
}

// The disk is smaller than the sparse file's length.
func TestCopyIsExactThereAndBack(t *testing.T) {
	f := setUp(t)
	was := f.seed(db, claimSpec("immediate", "8Mi"), awkwardFiles)
	oldFile := filepath.Join(f.disksIn(east)[0].Dir, "a b")
	for name, value := range attributes {
		f.must(unix.Setxattr(oldFile, name, []byte(value), 0))
	}
	was.files = f.filesIn(east, f.diskOf(db, east))
	claims := upper.Client.CoreV1().PersistentVolumeClaims(f.namespace)
	owned := &pvc{ObjectMeta: metav1.ObjectMeta{Name: "owned"}, Spec: claimSpec("waits", "1Mi")}
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "PersistentVolumeClaim", Name: db, UID: was.claim.UID}}
	_, err := claims.Create(f.ctx, owned, metav1.CreateOptions{})
	f.must(err)
	f.addOwner()
	f.addLowerNamespace(west, map[string]string{"pod-security.kubernetes.io/enforce": "baseline"})

	result, err := f.move(hooks{})
	f.must(err)
	f.assertMoved(was, result)
	for name, want := range attributes {
		value := make([]byte, 100)
		n, err := unix.Getxattr(filepath.Join(f.disksIn(west)[0].Dir, "a b"), name, value)
		f.must(err)
		equal(t, name, string(value[:n]), want)
	}

	there := f.claim(db)
	result, err = f.mover(hooks{config: onlyWebSockets}).Move(f.ctx, f.name(db), "east")
	f.must(err)
	equal(t, "the result", result, move.Result{Owner: "east", Kept: there.Spec.VolumeName, KeptFor: there.UID})
	f.assertServes(east, was)
	equal(t, "the claim's owners", len(f.claim(db).OwnerReferences), 1)
	equal(t, "what the claim owned", f.claim("owned").Status.Phase, corev1.ClaimPending)
	equal(t, "its owners", len(f.claim("owned").OwnerReferences), 0)
}
