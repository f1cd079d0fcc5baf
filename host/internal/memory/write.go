package memory

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

func notFound(ref abi.Ref) error {
	return apierrors.NewNotFound(schema.GroupResource{Group: ref.Group(), Resource: ref.Kind}, ref.Name)
}

func conflict(ref abi.Ref) error {
	return apierrors.NewConflict(schema.GroupResource{Group: ref.Group(), Resource: ref.Kind}, ref.Name, errors.New("it has changed"))
}

func differs(live *object.Object, uid, version string) bool {
	return uid != "" && (live == nil || live.UID != uid) || version != "" && live != nil && live.ResourceVersion != version
}

// Put adds an object as a user wrote it, or merge-patches the one of that name.
// Unlike the server, it takes a UID, a status and a deletionTimestamp.
func (w *World) Put(on abi.Target, document []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	o, err := object.Decode(document)
	if err != nil {
		return err
	}
	ref := o.Ref(on)
	live := w.get(ref)
	if live != nil {
		if document, err = jsonpatch.MergePatch(object.Encode(live), document); err != nil {
			return err
		}
		if o, err = object.Decode(document); err != nil {
			return err
		}
	}
	if o.IsSecret() && o.Get("stringData").Exists() {
		data := o.Data()
		o.Get("stringData").ForEach(func(key, value gjson.Result) bool {
			data[key.Str] = []byte(value.String())
			return true
		})
		o = o.With("stringData", nil).With("data", object.Encode(data))
	}
	if live == nil {
		claimMarked(o)
	} else {
		disown(live, o)
	}
	w.commit("update", ref, live, o)
	return nil
}

// Seed adds an object as a server has it. That is no change.
func (w *World) Seed(on abi.Target, live *object.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.version = max(w.version, live.Version())
	w.store(live.Ref(on), live)
}

// Replace makes an object the next version, whatever the last one was.
func (w *World) Replace(ref abi.Ref, next *object.Object) *object.Object {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.commit("update", ref, w.get(ref), next)
}

func (w *World) store(ref abi.Ref, o *object.Object) {
	if w.kinds[kindOf(ref)] == nil {
		w.kinds[kindOf(ref)] = map[nameKey]*object.Object{}
	}
	w.kinds[kindOf(ref)][nameKey{ref.Namespace, ref.Name}] = o
}

// Apply merges the fields in, and drops those that only this manager had set before.
func (w *World) Apply(_ context.Context, ref abi.Ref, apply engine.Apply) (*object.Object, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	config, err := object.Decode(object.Encode(apply.Object))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	live := w.get(ref)
	switch {
	case live == nil && apply.Status:
		return nil, notFound(ref)
	case live != nil && apply.Create, differs(live, config.UID, config.ResourceVersion):
		return nil, conflict(ref)
	}
	merged, err := merge(live, config, apply)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if err := checkImmutable(ref, live, merged); err != nil {
		return nil, err
	}
	verb := "update"
	if apply.Status {
		verb = "status"
	}
	return w.commit(verb, ref, live, merged), nil
}

// Patch applies a merge patch, whose resourceVersion is a precondition.
func (w *World) Patch(_ context.Context, ref abi.Ref, _ string, patch []byte) (*object.Object, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	live := w.get(ref)
	if live == nil {
		return nil, notFound(ref)
	}
	if differs(live, "", gjson.GetBytes(patch, "metadata.resourceVersion").Str) {
		return nil, conflict(ref)
	}
	document, err := jsonpatch.MergePatch(object.Encode(live), patch)
	if err != nil {
		return nil, err
	}
	patched, err := object.Decode(document)
	if err != nil {
		return nil, err
	}
	disown(live, patched)
	return w.commit("update", ref, live, patched), nil
}

// Delete removes an object, or marks it if it has finalizers.
func (w *World) Delete(_ context.Context, ref abi.Ref, uid, version string) (*object.Object, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	live := w.get(ref)
	switch {
	case live == nil:
		return nil, notFound(ref)
	case differs(live, uid, version):
		return nil, conflict(ref)
	case live.Deleting():
		return live, nil
	}
	marked := *live
	marked.DeletionTimestamp = w.Now.UTC().Format(time.RFC3339)
	w.commit("delete", ref, live, &marked)
	return w.get(ref), nil
}

// Token returns an unsigned token that no server accepts.
func (w *World) Token(_ context.Context, account abi.Ref, seconds int64, _ []string) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	live := w.get(account)
	if live == nil {
		return "", notFound(account)
	}
	claims := fmt.Appendf(nil, `{"iat":%d,"exp":%d,"kubernetes.io":{"serviceaccount":{"uid":%q}}}`, w.Now.Unix(), w.Now.Unix()+seconds, live.UID)
	return "unsigned." + base64.RawURLEncoding.EncodeToString(claims) + ".", nil
}

// commit stores the next version of an object, unless it is the same, and returns it.
func (w *World) commit(verb string, ref abi.Ref, live, next *object.Object) *object.Object {
	if live == nil {
		verb = "create"
		if next.UID == "" {
			next.UID = w.newUID(ref)
		}
		next.Generation = max(next.Generation, 1)
		next.CreationTimestamp = cmp.Or(next.CreationTimestamp, w.Now.UTC().Format(time.RFC3339))
	} else {
		if next.ResourceVersion = live.ResourceVersion; reflect.DeepEqual(live.Map(), next.Map()) {
			return live
		}
		spec := func(o *object.Object) []byte { m, _ := object.Map(o.With("status", nil).Body); return object.Encode(m) }
		if next.Generation == live.Generation && !bytes.Equal(spec(live), spec(next)) {
			next.Generation++
		}
	}
	w.version++
	next.ResourceVersion = strconv.FormatUint(w.version, 10)

	change := Change{verb, ref, live, next}
	if w.store(ref, next); next.Deleting() && len(next.Finalizers) == 0 {
		delete(w.kinds[kindOf(ref)], nameKey{ref.Namespace, ref.Name})
		change.After = nil
	}
	w.changes = append(w.changes, change)
	return next
}

// newUID is the same on every run, and differs for an object that is made again.
func (w *World) newUID(ref abi.Ref) string {
	name := ref.Group() + " " + ref.String()
	w.created[name]++
	sum := sha256.Sum256(fmt.Append(nil, name, w.created[name]))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

// setManager replaces a manager's entry, or drops it if it has no fields.
func setManager(o *object.Object, name, subresource string, fields object.Fields) {
	o.ManagedFields = slices.DeleteFunc(slices.Clone(o.ManagedFields), func(m object.Manager) bool {
		return m.Name == name && m.Subresource == subresource
	})
	if len(fields) > 0 {
		o.ManagedFields = append(o.ManagedFields, object.Manager{Name: name, Operation: "Apply", Subresource: subresource, Fields: object.Encode(fields)})
	}
	slices.SortFunc(o.ManagedFields, func(a, b object.Manager) int {
		return bytes.Compare([]byte(a.Name+" "+a.Subresource), []byte(b.Name+" "+b.Subresource))
	})
}
