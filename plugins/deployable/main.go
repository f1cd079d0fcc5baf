// The deployable plugin runs openMCP's providers and platform services: an
// init Job, and once that has succeeded, a Deployment.
package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

type deployable struct {
	sdk.Meta `json:"metadata"`
	Kind     string `json:"kind"`
	Spec     struct {
		Image                     string                   `json:"image"`
		ImagePullSecrets          []openmcp.LocalReference `json:"imagePullSecrets"`
		InitCommand               []string                 `json:"initCommand"`
		RunCommand                []string                 `json:"runCommand"`
		Verbosity                 string                   `json:"verbosity"`
		Env                       []envVar                 `json:"env"`
		ExtraVolumes              []sdk.Map                `json:"extraVolumes"`
		ExtraVolumeMounts         []sdk.Map                `json:"extraVolumeMounts"`
		RunReplicas               int                      `json:"runReplicas"`
		TopologySpreadConstraints []sdk.Map                `json:"topologySpreadConstraints"`
		Metrics                   struct {
			Disabled bool   `json:"disabled"`
			Port     int    `json:"port"`
			Path     string `json:"path"`
		} `json:"metrics"`
	} `json:"spec"`
	// Status leaves out resources, which a ServiceProvider writes itself.
	Status struct {
		Phase   string `json:"phase"`
		Metrics struct {
			ServiceRef openmcp.Reference `json:"serviceRef"`
		} `json:"metrics,omitzero"`
	} `json:"status"`
}

type config struct {
	Environment string        `json:"environment"`
	Namespace   string        `json:"namespace"`
	Permissions []permissions `json:"permissions"`
}

// prefixes start the names of each kind's objects.
var prefixes = map[string]string{"ClusterProvider": "cp-", "ServiceProvider": "sp-", "PlatformService": "ps-"}

func main() {}

func init() {
	for name := range prefixes {
		kind := sdk.NewKind[deployable]("openmcp.cloud/v1alpha1", name)
		kind.Reconcile(func(c *sdk.Context, d *deployable) error {
			var cfg config
			if err := errors.Join(c.Config(&cfg), openmcp.Operate(c, kind, d.Meta)); err != nil {
				return err
			}
			return install(c, cfg, d)
		})
		kind.Finalize(func(c *sdk.Context, d *deployable) error {
			d.Status.Phase = "Uninstalling"
			c.Condition("Uninstalled", sdk.False, "Uninstalling", "")
			return openmcp.Operate(c, kind, d.Meta)
		})
	}
}

func install(c *sdk.Context, cfg config, d *deployable) error {
	d.Status.Phase = "Progressing"
	if err := d.validate(); err != nil {
		return sdk.Because("Invalid", err)
	}
	sdk.Namespaces.Named("", cfg.Namespace).Apply(c, sdk.Object{}, sdk.IfMissing)

	if err := initialize(c, cfg, d); err != nil {
		c.Condition("Initialized", sdk.False, sdk.ReasonOf(err), err.Error())
		c.Condition("Ready", sdk.Unknown, "ProviderInstallationPending", err.Error())
		if sdk.ReasonOf(err) == initFailed {
			return stall(c, err)
		}
		return err
	}
	c.Condition("Initialized", sdk.True, "InitCompleted", "")

	// The result is complete though the Pods are not up: what the spec dropped goes now.
	switch err := run(c, cfg, d); {
	case openmcp.Blocked(err):
		return sdk.Because("ProviderInstallationFailed", err)
	case err != nil:
		c.Report(sdk.Because("ProviderNotReady", err))
	default:
		d.Status.Phase = "Ready"
		c.Condition("Ready", sdk.True, "ProviderReady", "")
	}
	return nil
}

// stall reports err, writes what was declared, and leaves the rest running.
func stall(c *sdk.Context, err error) error {
	c.Report(err)
	written, err := c.Inventory()
	for _, ref := range written {
		ref.Keep(c)
	}
	return err
}

func (d *deployable) validate() error {
	// The name goes into a container's name and, with a suffix, a Job's.
	const maxName = 55
	if len(d.Name) > maxName || strings.Contains(d.Name, ".") {
		return fmt.Errorf("metadata.name: must have at most %d characters and no dot", maxName)
	}
	for i, variable := range d.Spec.Env {
		if slices.ContainsFunc(slices.Concat(d.Spec.Env[:i], podFacts), func(other envVar) bool { return other.Name == variable.Name }) {
			return fmt.Errorf("spec.env[%d]: %s is already set", i, variable.Name)
		}
	}
	return nil
}

func (d *deployable) runName() string  { return prefixes[d.Kind] + d.Name }
func (d *deployable) initName() string { return d.runName() + "-init" }

func (d *deployable) labels(component string) map[string]string {
	return map[string]string{
		"app.kubernetes.io/managed-by": "openmcp-operator",
		"app.kubernetes.io/name":       d.Kind,
		"app.kubernetes.io/instance":   d.Name,
		"app.kubernetes.io/component":  component,
	}
}
