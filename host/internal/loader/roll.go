package loader

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/controller"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

// roll has the name of each Policy that has been seen, with the UID that its CRD
// then had. Deleting a CRD deletes its objects, and lifts no hold on purpose.
// The host keeps the roll in its ConfigMap, so that a restart lifts none either.
type roll struct {
	seen, stored map[string]string
	// lost are those that went with their CRD, and have not come back.
	lost []string
}

var policyCRD = abi.Ref{Target: hosting, APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: "policies.tenon.dev"}

// callRoll finds out why each Policy that is missing is so.
func (o *objects) callRoll(ctx context.Context, session *target.Session, policies []*object.Object) (err error) {
	r := &o.roll
	if r.seen == nil {
		if r.stored, err = o.host.PolicyRoll(ctx); err != nil {
			return err
		}
		r.seen = maps.Clone(r.stored)
	}
	missing := maps.Clone(r.seen)
	for _, policy := range policies {
		delete(missing, policy.Name)
	}
	// The watch on CRDs may be behind that on Policies.
	crd := new(object.Object)
	if len(policies)+len(missing) > 0 {
		live, err := session.Confirm(ctx, policyCRD)
		if err != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("read %s: %w", policyCRD, err)
		}
		crd = cmp.Or(live, crd)
		if err != nil {
			clear(r.seen) // without the right to read CRDs, there is no telling
			clear(missing)
		}
	}
	for _, policy := range policies {
		if crd.UID != "" && !crd.Deleting() {
			r.seen[policy.Name] = crd.UID
		}
	}
	r.lost = nil
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		if missing[name] == crd.UID && !crd.Deleting() {
			delete(r.seen, name)
		} else {
			r.lost = append(r.lost, name)
		}
	}

	if o.lease.Held() && o.host.Shard == "" && !maps.Equal(r.seen, r.stored) {
		failed := o.host.StorePolicyRoll(ctx, r.seen)
		if controller.Report(o.host.Log, "", "roll", failed); failed != nil {
			o.retry()
		} else {
			r.stored = maps.Clone(r.seen)
		}
	}
	return nil
}

func (o *objects) doubts() (doubts []string) {
	for _, name := range o.roll.lost {
		doubts = append(doubts, fmt.Sprintf("Policy %s went with its CRD: apply it again, and then delete it if it is not wanted", name))
	}
	return doubts
}
