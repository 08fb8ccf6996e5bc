package fakecluster

import (
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FailProvisioning has the Provisioner make no disk. It gives each claim that
// needs one a ProvisioningFailed Event, once for each text. Nil ends that.
func (c *Cluster) FailProvisioning(err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.failure = err
	for _, claim := range c.Claims() {
		c.enqueue(provisionClaims, keyOf(claim))
	}
}

// reportFailure reports whether the Event was new.
func (c *Cluster) reportFailure(claim *corev1.PersistentVolumeClaim) bool {
	message := fmt.Sprintf("failed to provision volume with StorageClass %q: %v", c.classOf(claim).Name, c.failure)
	name := fmt.Sprintf("%s.%.8x", claim.UID, sha256.Sum256([]byte(message)))
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: claim.Namespace, Name: name},
		InvolvedObject: *referenceTo(claim),
		Type:           corev1.EventTypeWarning, Reason: "ProvisioningFailed", Message: message,
		Count: 1, FirstTimestamp: *now(), LastTimestamp: *now(),
	}
	_, err := c.create(Provisioner.writer(), c.events, event)
	return err == nil
}
