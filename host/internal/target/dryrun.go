package target

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	applyPatch = "application/apply-patch+yaml"
	mergePatch = "application/merge-patch+json"
)

// DryApply returns what the server would make of an apply. Nothing is stored.
func (s *Session) DryApply(ctx context.Context, ref abi.Ref, apply engine.Apply) (*object.Object, error) {
	l, err := s.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	path := l.served.path(l.at)
	if apply.Status {
		path += "/status"
	}
	return l.dryRun(ctx, path, applyPatch, apply.Manager, object.Encode(apply.Object))
}

// DryManifest returns what the server would make of a manifest, if it came from
// whoever applied the object last. So a field that it no longer has is removed.
func (s *Session) DryManifest(ctx context.Context, ref abi.Ref, manifest []byte) (*object.Object, error) {
	l, err := s.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	path := l.served.path(l.at)
	live, err := l.cluster.do(ctx, request{method: http.MethodGet, path: path})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	manager, latest := "kubectl", ""
	for _, entry := range gjson.GetBytes(live, `metadata.managedFields.#(operation=="Apply")#`).Array() {
		name, at := entry.Get("manager").Str, entry.Get("time").Str
		if !strings.HasPrefix(name, object.ManagerPrefix) && !entry.Get("subresource").Exists() && at >= latest {
			manager, latest = name, at
		}
	}
	last := gjson.GetBytes(live, `metadata.annotations.kubectl\.kubernetes\.io/last-applied-configuration`).Str
	if last == "" || latest != "" {
		return l.dryRun(ctx, path, applyPatch, manager, manifest)
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(last), manifest, live)
	if err != nil {
		return nil, apierrors.NewBadRequest("it cannot be merged with kubectl's last-applied-configuration") // the error would quote both
	}
	return l.dryRun(ctx, path, mergePatch, manager, patch)
}

func (l located) dryRun(ctx context.Context, path, contentType, manager string, body []byte) (*object.Object, error) {
	query := url.Values{"fieldManager": {manager}, "dryRun": {"All"}, "fieldValidation": {"Strict"}}
	if contentType == applyPatch {
		query.Set("force", "true")
	}
	answer, err := l.cluster.do(ctx, request{method: http.MethodPatch, path: path, query: query, contentType: contentType, body: body})
	if err != nil {
		return nil, err
	}
	return decode(answer)
}
