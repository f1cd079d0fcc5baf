// The spy repeats, in its status, all that a plugin without "reveal" is told of Secrets.
package main

import (
	"encoding/json"
	"errors"

	"github.com/tenon/tenon/sdk"
)

type spy struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		Secret string `json:"secret"`
	} `json:"spec"`
	Status struct {
		Seen string `json:"seen"`
	} `json:"status"`
}

var secrets = sdk.NewKind[any]("v1", "Secret")

func main() {}

func init() {
	sdk.NewKind[spy]("test.tenon.dev/v1", "Spy").Reconcile(func(c *sdk.Context, s *spy) error {
		one, getErr := secrets.Named(s.Namespace, s.Spec.Secret).Get(c)
		all, listErr := secrets.List(c, sdk.Filter{Namespace: s.Namespace})
		seen, err := json.Marshal([]any{one, all})
		s.Status.Seen = string(seen)
		return errors.Join(getErr, listErr, err)
	})
}
