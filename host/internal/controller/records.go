package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
)

// records remembers in a ConfigMap each plugin that has run, so that its
// parents can still be deleted after it is removed and the host restarted.
type records struct {
	client corev1.ConfigMapInterface
	name   string

	mu     sync.Mutex
	stored map[string]string
	roll   string
}

// rollKey, on the ConfigMap, holds JSON that maps each Policy's name to the UID of its CRD.
const rollKey = "tenon.dev/policies"

// record is the value under a plugin's name.
type record struct {
	Version  int             `json:"version"`
	Manifest plugin.Manifest `json:"manifest"`
	Config   json.RawMessage `json:"config"`
	Identity string          `json:"identity,omitzero"`
}

func newRecords(hosting *rest.Config, options Options) (*records, error) {
	hosting = rest.CopyConfig(hosting)
	hosting.Timeout, hosting.QPS, hosting.ContentType = 10*time.Second, -1, "application/json"
	client, err := corev1.NewForConfig(hosting)
	if err != nil {
		return nil, err
	}
	return &records{client: client.ConfigMaps(options.Namespace), name: options.Name + "-plugins"}, nil
}

func (r *records) read(ctx context.Context) error {
	if r.stored != nil {
		return nil
	}
	stored, err := r.client.Get(ctx, r.name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("read the record of plugins: %w", err)
	}
	if r.stored, r.roll = stored.Data, stored.Annotations[rollKey]; r.stored == nil {
		r.stored = map[string]string{}
	}
	return nil
}

func (r *records) load(ctx context.Context) (unloaded []Rollout, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	err = r.read(ctx)
	for name, value := range r.stored {
		var earlier record
		if json.Unmarshal([]byte(value), &earlier) != nil || earlier.Version != 1 || earlier.Manifest.Name != name {
			err = errors.Join(err, fmt.Errorf("key %q of ConfigMap %s is not a plugin's record of version 1", name, r.name))
			continue
		}
		unloaded = append(unloaded, Rollout{Stable: &engine.Plugin{Manifest: earlier.Manifest, Config: earlier.Config}, Identity: earlier.Identity})
	}
	return unloaded, err
}

func (r *records) store(ctx context.Context, rollout Rollout) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := rollout.Stable
	if err := r.read(ctx); err != nil || p.ConfigError != nil {
		return err
	}
	next := record{Version: 1, Manifest: p.Manifest, Config: p.Config, Identity: rollout.Identity}
	next.Manifest.CRDs = nil
	value, err := json.Marshal(next)
	if err != nil || r.stored[p.Name] == string(value) {
		return err
	}
	patch := object.Encode(map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]string{"name": r.name}, "data": map[string]string{p.Name: string(value)},
	})
	if _, err := r.client.Patch(ctx, r.name, types.ApplyPatchType, patch, metav1.PatchOptions{FieldManager: object.ManagerPrefix + p.Name, Force: new(true)}); err != nil {
		return fmt.Errorf("record the plugin in ConfigMap %s, in the namespace that --namespace names: %w", r.name, err)
	}
	r.stored[p.Name] = string(value)
	return nil
}

// PolicyRoll returns what StorePolicyRoll was last given, before this host started.
func (h *Host) PolicyRoll(ctx context.Context) (map[string]string, error) {
	r, roll := h.records, map[string]string{}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.read(ctx); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	if r.roll != "" && (json.Unmarshal([]byte(r.roll), &roll) != nil || roll == nil) {
		return nil, fmt.Errorf("annotation %s of ConfigMap %s is not a map in JSON: remove it, and restart the host", rollKey, r.name)
	}
	return roll, nil
}

// StorePolicyRoll records which Policies there are.
func (h *Host) StorePolicyRoll(ctx context.Context, roll map[string]string) error {
	r := h.records
	patch := object.Encode(map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": r.name, "annotations": map[string]string{rollKey: string(object.Encode(roll))}},
	})
	if _, err := r.client.Patch(ctx, r.name, types.ApplyPatchType, patch, metav1.PatchOptions{FieldManager: object.ManagerPrefix + "host/policies", Force: new(true)}); err != nil {
		return fmt.Errorf("record the Policies in ConfigMap %s, in the namespace that --namespace names: %w", r.name, err)
	}
	return nil
}
