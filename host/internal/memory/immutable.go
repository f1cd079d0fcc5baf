package memory

import (
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// immutable holds the fields of Kubernetes' own kinds that plugins most often
// recreate an object for. Changed in place, a finished Job would pass for a new one.
var immutable = map[schema.GroupKind]string{
	{Group: "batch", Kind: "Job"}:                                    "spec.template",
	{Group: "apps", Kind: "Deployment"}:                              "spec.selector",
	{Group: "rbac.authorization.k8s.io", Kind: "RoleBinding"}:        "roleRef",
	{Group: "rbac.authorization.k8s.io", Kind: "ClusterRoleBinding"}: "roleRef",
}

func checkImmutable(ref abi.Ref, live, next *object.Object) error {
	kind := schema.GroupKind{Group: ref.Group(), Kind: ref.Kind}
	path, ok := immutable[kind]
	if !ok || live == nil || reflect.DeepEqual(live.Get(path).Value(), next.Get(path).Value()) {
		return nil
	}
	return apierrors.NewInvalid(kind, ref.Name, field.ErrorList{field.Invalid(field.NewPath(path), field.OmitValueType{}, "field is immutable")})
}
