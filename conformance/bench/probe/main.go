// The probe plugin makes the host watch Secrets or, when asked, burns all its fuel.
package main

import "github.com/tenon/tenon/sdk"

type probe struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		Burn bool `json:"burn"`
	} `json:"spec"`
}

var probes = sdk.NewKind[probe]("bench.example.com/v1", "Probe")

func init() { probes.Reconcile(reconcile) }
func main() {}

func reconcile(c *sdk.Context, p *probe) error {
	for p.Spec.Burn {
		p.Generation++
	}
	_, err := sdk.Secrets.Named(p.Namespace, p.Name).Get(c)
	return err
}
