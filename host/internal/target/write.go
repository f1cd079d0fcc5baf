package target

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// Apply is a forced server-side apply.
func (s *Session) Apply(ctx context.Context, ref abi.Ref, apply engine.Apply) (*object.Object, error) {
	l, err := s.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	verb, path := "apply", l.served.path(l.at)
	switch {
	case apply.Status && !l.served.hasStatus:
		// Each write would raise the generation, and so call for another.
		return nil, apierrors.NewBadRequest("the kind has no status subresource")
	case apply.Status:
		verb, path = "status", path+"/status"
	case apply.Create && l.cluster.endpoint != "":
		// A virtual workspace forwards a creation, version and all, and the shard refuses that.
		if live, err := s.refresh(ctx, l); err != nil {
			return nil, err
		} else if live != nil {
			return nil, l.conflict()
		}
	case apply.Create:
		// A version that no object has conflicts with any, and is ignored on creation.
		apply.Object = new(*apply.Object)
		apply.Object.ResourceVersion = "1"
	}
	// An apply refuses unknown fields in any case. Validation would only have the server parse it twice.
	return s.write(ctx, l, verb, request{
		method: http.MethodPatch, path: path, query: url.Values{"fieldManager": {apply.Manager}, "force": {"true"}, "fieldValidation": {"Ignore"}},
		contentType: applyPatch, body: object.Encode(apply.Object),
	})
}

// Patch is a JSON merge patch.
func (s *Session) Patch(ctx context.Context, ref abi.Ref, manager string, patch []byte) (*object.Object, error) {
	l, err := s.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	return s.write(ctx, l, "patch", request{
		method: http.MethodPatch, path: l.served.path(l.at), query: url.Values{"fieldManager": {manager}, "fieldValidation": {"Ignore"}},
		contentType: mergePatch, body: patch,
	})
}

// Delete deletes the object with that UID, and leaves its dependents to the garbage collector.
func (s *Session) Delete(ctx context.Context, ref abi.Ref, uid, version string) (*object.Object, error) {
	l, err := s.locate(ctx, ref)
	if err != nil {
		return nil, err
	}
	preconditions := map[string]string{"uid": uid}
	if version != "" {
		preconditions["resourceVersion"] = version
	}
	left, err := s.write(ctx, l, "delete", request{method: http.MethodDelete, path: l.served.path(l.at), body: object.Encode(map[string]any{
		"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background", "preconditions": preconditions,
	})})
	if left == nil && (err == nil || apierrors.IsNotFound(err)) {
		s.own(change{l.kind, l.at, 0})
		l.forget(l.at, uid)
	}
	return left, err
}

func (s *Session) write(ctx context.Context, l located, verb string, r request) (*object.Object, error) {
	body, err := s.send(ctx, l.cluster, verb, r)
	if replaced(err) {
		err = l.conflict()
	} else if pathMissing(err) {
		err = l.cluster.whyMissing(ctx, l.kindKey)
	}
	if apierrors.IsConflict(err) {
		_, _ = s.refresh(ctx, l) // spares the next pass the same conflict; the watch does too, later
	}
	if err != nil {
		return nil, err
	}
	written, err := decode(body)
	if err != nil || r.method == http.MethodDelete && !written.Deleting() {
		return nil, err
	}
	s.own(change{l.kind, l.at, written.Version()})
	l.learn(l.at, written, r.method == http.MethodDelete)
	return written, nil
}

func (s *Session) send(ctx context.Context, c *cluster, verb string, r request) ([]byte, error) {
	s.waitingFor(c)
	if s.Writing != nil {
		if err := s.Writing(verb); err != nil {
			return nil, err
		}
	}
	return c.do(ctx, r)
}

func (s *Session) own(what change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written[what] = true
}

// replaced reports whether a write was refused for naming the UID of an earlier object.
func replaced(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Details != nil &&
		slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field == "metadata.uid" })
}

func (l located) conflict() error {
	return apierrors.NewConflict(schema.GroupResource{Resource: l.served.plural}, l.at.name, errors.New("it has changed"))
}

// Token requests a token of a ServiceAccount.
func (s *Session) Token(ctx context.Context, account abi.Ref, seconds int64, audiences []string) (string, error) {
	l, err := s.locate(ctx, account)
	if err != nil {
		return "", err
	}
	body, err := s.send(ctx, l.cluster, "token", request{method: http.MethodPost, path: l.served.path(l.at) + "/token", body: object.Encode(map[string]any{
		"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": map[string]any{"expirationSeconds": seconds, "audiences": audiences},
	})})
	return gjson.GetBytes(body, "status.token").Str, err
}

// Event creates an Event. It needs no watch, and wakes nobody.
func (s *Session) Event(ctx context.Context, on abi.Target, namespace string, event map[string]any) error {
	// A virtual workspace serves only what its export claims, so this goes the ordinary way.
	c, err := s.connect(ctx, on, clusterKey{path: on.Path})
	if err != nil {
		return err
	}
	path := resource{kindKey: kindKey{"v1", "Event"}, plural: "events", namespaced: true}.path(key{namespace: namespace})
	if _, err := s.send(ctx, c, "event", request{method: http.MethodPost, path: path, body: object.Encode(event)}); err != nil {
		return fmt.Errorf("create an Event: %w", err)
	}
	return nil
}
