package record

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"
)

// Offer is the value of AnnOffer: the consent, from below, that a lower claim may serve an upper claim.
type Offer struct {
	Owner string
	To    cache.ObjectName
}

func (o Offer) String() string { return o.Owner + "/" + o.To.String() }

// ParseOffer reads the value of AnnOffer. Of a malformed one, it returns the owner if that can be told.
func ParseOffer(value string) (_ Offer, wellFormed bool) {
	parts := strings.Split(value, "/")
	if len(parts) != 3 || len(validation.IsValidLabelValue(parts[0])) > 0 {
		return Offer{}, false
	}
	return Offer{parts[0], cache.NewObjectName(parts[1], parts[2])},
		parts[0] != "" && len(validation.IsDNS1123Label(parts[1])) == 0 && len(validation.IsDNS1123Subdomain(parts[2])) == 0
}

// Command returns the command that makes the offer, in the lower cluster.
func (o Offer) Command(lower cache.ObjectName) string {
	return fmt.Sprintf("kubectl annotate --overwrite pvc -n %s %s %s=%s", lower.Namespace, lower.Name, AnnOffer, o)
}
