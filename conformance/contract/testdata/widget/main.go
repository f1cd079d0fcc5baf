// Widget copies a ConfigMap. The API group of its parent says which fault it has.
package main

import (
	"errors"
	"time"

	"github.com/tenon/tenon/sdk"
)

type widget struct {
	sdk.Meta `json:"metadata"`
	Spec     struct{ Settings string }
	Status   struct {
		Note string `json:"note,omitzero"`
	}
}

type configMap struct {
	Data map[string]string `json:"data"`
}

var configMaps = sdk.NewKind[configMap]("v1", "ConfigMap")

func main() {}

func init() {
	for _, fault := range []string{"sound", "clock", "restless", "failing", "chatty", "echoing", "forgetful", "prying", "retaining", "clinging"} {
		widgets := sdk.NewKind[widget](fault+".example.com/v1", "Widget")
		widgets.Reconcile(func(c *sdk.Context, w *widget) error { return reconcile(c, w, fault) })
		widgets.Finalize(func(*sdk.Context, *widget) error {
			if fault == "clinging" {
				return sdk.Wait("for nothing")
			}
			return nil
		})
	}
}

func reconcile(c *sdk.Context, w *widget, fault string) error {
	settings, err := configMaps.Named("", w.Spec.Settings).Get(c)
	if err != nil {
		return err
	} else if settings == nil {
		return sdk.Wait("for the settings")
	}
	child := configMaps.Named("", w.Name)
	live, err := child.Get(c)
	if err != nil {
		return err
	}
	switch fault {
	case "clock":
		configMaps.Named("", "born").Apply(c, configMap{map[string]string{"at": c.Now.Format(time.RFC3339)}}, sdk.CreateOnce)
	case "restless":
		w.Status.Note += "x"
	case "failing":
		return errors.New("it never works")
	case "chatty":
		w.Status.Note = "checked at " + c.Now.Format(time.RFC3339)
	case "echoing":
		if live != nil {
			settings = live
		}
	case "forgetful":
		if w.Status.Note == "made" && live == nil {
			return nil
		} else if live != nil {
			w.Status.Note = "made"
		}
	case "prying":
		_, _ = sdk.Secrets.List(c, sdk.Filter{})
	}
	return c.Await(child.Apply(c, *settings, sdk.If(fault == "retaining", sdk.Retain)))
}
