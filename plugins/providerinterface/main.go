// The providerinterface plugin copies k0rdent's cluster identities, with all
// that they refer to, to the namespaces and Regions that are granted them.
package main

import "github.com/tenon/tenon/sdk"

const (
	group      = "k0rdent.mirantis.com"
	apiVersion = group + "/v1beta1"

	managedLabel = group + "/managed"
	// singleton names the one AccessManagement and the one Management.
	singleton = "kcm"
)

type config struct {
	SystemNamespace string `json:"systemNamespace"`
}

func main() {}

func init() {
	providerInterfaces.Reconcile(func(*sdk.Context, *providerInterface) error { return sdk.Skip })
	credentials.Reconcile(configured(reconcileCredential))
	accessManagements.Reconcile(configured(distribute))
	deployments.Reconcile(configured(reconcileDeployment))
	deployments.Finalize(configured(reconcileDeployment))
}

// configured hands a step the system namespace.
func configured[T any](step func(c *sdk.Context, system string, parent *T) error) func(*sdk.Context, *T) error {
	return func(c *sdk.Context, parent *T) error {
		var cfg config
		if err := c.Config(&cfg); err != nil {
			return err
		}
		return step(c, cfg.SystemNamespace, parent)
	}
}
