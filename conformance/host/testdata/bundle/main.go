// Bundle declares whatever its spec lists, and misbehaves on request.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"github.com/tenon/tenon/sdk"
)

type bundle struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		Names   []string
		Objects []struct {
			Object          map[string]any
			Target          sdk.Target
			Await, Recreate bool
			From            string
		}
		Read, Misbehave string
		Number          int64
	}
	Status struct {
		Read   string `json:"read,omitzero"`
		Calls  int    `json:"calls"`
		Number int64  `json:"number,omitzero"`
	}
}

type configMap struct {
	Data map[string]string `json:"data"`
}

var (
	configMaps = sdk.NewKind[configMap]("v1", "ConfigMap")
	// calls would count up if memory outlived a call.
	calls int
	hoard [][]byte
)

func main() {}

func init() {
	for i := range 100 {
		sdk.NewKind[bundle](fmt.Sprintf("bundle%d.example.com/v1", i), "Bundle").Reconcile(reconcile)
	}
}

func reconcile(c *sdk.Context, b *bundle) error {
	var config struct{ Greeting, Misbehave string }
	if err := c.Config(&config); err != nil {
		return err
	}
	if how := cmp.Or(b.Spec.Misbehave, config.Misbehave); how != "" {
		return misbehave(c, b, how)
	}
	calls++
	b.Status.Calls, b.Status.Number, b.Status.Read = calls, b.Spec.Number, ""
	if b.Spec.Read != "" {
		read, err := configMaps.Named("", b.Spec.Read).Get(c)
		if err != nil {
			return err
		} else if read != nil {
			b.Status.Read = read.Data["value"]
		}
	}
	for _, name := range b.Spec.Names {
		configMaps.Named("", name).Apply(c, configMap{map[string]string{"greeting": config.Greeting}})
	}
	for _, o := range b.Spec.Objects {
		metadata, _ := o.Object["metadata"].(map[string]any)
		name := fmt.Sprint(metadata["name"])
		if o.From != "" {
			data := map[string]sdk.Value{"copy": sdk.Secrets.Named("", o.From).Key("value"), "password": sdk.Random(24)}
			secretType, _ := o.Object["type"].(string)
			sdk.Secrets.Named("", name).Apply(c, sdk.Secret{Type: secretType, Data: data})
			continue
		}
		kind := sdk.Kind[map[string]any]{APIVersion: fmt.Sprint(o.Object["apiVersion"]), Kind: fmt.Sprint(o.Object["kind"])}
		ref := kind.Named("", name).On(o.Target).Apply(c, o.Object, sdk.If(o.Recreate, sdk.Recreate))
		if o.Await {
			if err := c.Await(ref); err != nil {
				return err
			}
		}
	}
	return nil
}

//go:wasmimport tenon finish
func finish(result unsafe.Pointer, size uint32)

func misbehave(c *sdk.Context, b *bundle, how string) error {
	switch how {
	case "loop":
		for {
			calls++
		}
	case "recurse":
		calls = recurse(0)
	case "hoard":
		for {
			hoard = append(hoard, make([]byte, 4<<20))
		}
	case "panic":
		panic("on request")
	case "garbage":
		c.Condition("Garbage", "\x00\xff", "", "")
	case "finish":
		garbage := []byte("not JSON")
		finish(unsafe.Pointer(&garbage[0]), uint32(len(garbage)))
	case "write":
		sdk.NewKind[sdk.Object]("v1", "ServiceAccount").Named("", b.Name).Apply(c, sdk.Object{})
	case "read":
		_, _ = sdk.Namespaces.List(c, sdk.Filter{})
	case "wait":
		return sdk.Wait("on request")
	default:
		return errors.New("on request")
	}
	return nil
}

func recurse(depth int) int { return recurse(depth+1) + 1 } //nolint:staticcheck // endless on purpose
