// The controlplane plugin gets each control plane on the onboarding cluster a
// Cluster and kubeconfigs, by requests on the platform cluster.
package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

type controlPlane struct {
	sdk.Meta   `json:"metadata"`
	APIVersion string `json:"apiVersion,omitzero"`
	Kind       string `json:"kind,omitzero"`
	Spec       struct {
		IAM iam `json:"iam"`
	} `json:"spec,omitzero"`
	Status struct {
		Phase     string                            `json:"phase"`
		Access    map[string]openmcp.LocalReference `json:"access,omitempty"`
		Endpoints []openmcp.Endpoint                `json:"endpoints,omitempty"`
	} `json:"status,omitzero"`
}

type config struct {
	Purpose          string        `json:"mcpClusterPurpose"`
	DefaultProvider  *openmcp.OIDC `json:"defaultOIDCProvider"`
	ReconcileDays    int           `json:"reconcileMCPEveryXDays"`
	ExposedEndpoints []struct {
		Name     string `json:"name"`
		RenameTo string `json:"renameTo"`
	} `json:"exposedEndpoints"`
}

// core starts the API's labels.
const core = "core.openmcp.cloud/"

var (
	// platform holds the requests. Control planes and their Secrets are on the parent's cluster.
	platform = sdk.Host

	kindV2 = sdk.NewKind[controlPlane]("core.openmcp.cloud/v2alpha1", "ManagedControlPlaneV2")
	kinds  = []sdk.Kind[controlPlane]{
		sdk.NewKind[controlPlane]("core.openmcp.cloud/v2alpha1", "ManagedControlPlane"),
		kindV2,
		sdk.NewKind[controlPlane]("core.open-control-plane.io/v2alpha1", "ControlPlane"),
	}
)

func main() {}

func init() {
	for _, kind := range kinds {
		kind.Reconcile(reconcile)
		kind.Finalize(finalize)
	}
}

// reconcile declares, in waves that come down in reverse: the Namespace, the
// ClusterRequest, the AccessRequests and the Secrets.
func reconcile(c *sdk.Context, cp *controlPlane) error {
	var cfg config
	if err := errors.Join(c.Config(&cfg), openmcp.Operate(c, cp.kind(), cp.Meta)); err != nil {
		return err
	}
	if cfg.ReconcileDays > 0 {
		c.RunAt(c.Now.AddDate(0, 0, cfg.ReconcileDays))
	}
	cp.Status.Phase = "Progressing"

	entries, err := cp.entries(cfg)
	if err == nil {
		err = prepare(c, cp)
	}
	if condition(c, "Meta", err) != nil {
		return err
	}
	assigned, err := requestCluster(c, cfg, cp)
	if condition(c, "ClusterRequestReady", err) != nil {
		return err
	}

	// From here the result is complete, so one entry's trouble delays no other's removal.
	c.Independent()
	if err := cmp.Or(checkPurpose(c, cp, assigned), grantAccess(c, cfg, cp, entries), mirror(c, cfg, cp, assigned.Status.Cluster)); err != nil {
		c.Report(err)
		return nil
	}
	cp.Status.Phase = "Ready"
	return nil
}

// prepare declares the finalizer for the ClusterRequest, and the Namespace on the platform.
func prepare(c *sdk.Context, cp *controlPlane) error {
	if len(cp.Name) > maxLabel {
		return invalid("metadata.name: must have at most %d characters", maxLabel)
	}
	cp.holdFor(c, openmcp.ClaimPrefix+cp.Name)
	if err := cp.namespace().Apply(c, sdk.Object{Meta: sdk.Meta{Labels: cp.labels()}}, sdk.Adopt).Ready(c); openmcp.Blocked(err) {
		return err
	}
	c.NextWave()
	return nil
}

// condition sets a condition from err, which it returns.
func condition(c *sdk.Context, conditionType string, err error) error {
	if err == nil {
		c.Condition(conditionType, sdk.True, defaultReason(conditionType, sdk.True), "")
	} else {
		c.Condition(conditionType, sdk.False, sdk.ReasonOf(err), err.Error())
	}
	return err
}

// objection is what a request's controller says is wrong with it. A tenant cannot look for itself.
func objection(conditions sdk.Conditions) string {
	for _, c := range conditions {
		if c.Type == "Ready" && c.Status == sdk.False {
			return cmp.Or(c.Message, "not ready")
		}
	}
	return ""
}

func invalid(format string, args ...any) error {
	return sdk.Because("Invalid", fmt.Errorf(format, args...))
}

func waitingFor(what, format string, args ...any) error {
	return sdk.Because("WaitingFor"+what, sdk.Wait(format, args...))
}
