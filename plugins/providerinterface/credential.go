package main

import (
	"errors"
	"fmt"

	"github.com/tenon/tenon/sdk"
)

const componentLabel = group + "/component"

type credential struct {
	sdk.Meta `json:"metadata"`
	Spec     credentialSpec `json:"spec,omitzero"`
	Status   struct {
		Ready bool `json:"ready"`
	} `json:"status"`
}

type credentialSpec struct {
	IdentityRef objectRef `json:"identityRef"`
	Region      string    `json:"region,omitzero"`
	Description string    `json:"description,omitzero"`
}

type objectRef struct {
	APIVersion      string `json:"apiVersion,omitzero"`
	Kind            string `json:"kind,omitzero"`
	Namespace       string `json:"namespace,omitzero"`
	Name            string `json:"name,omitzero"`
	FieldPath       string `json:"fieldPath,omitzero"`
	ResourceVersion string `json:"resourceVersion,omitzero"`
	UID             string `json:"uid,omitzero"`
}

var credentials = sdk.NewKind[credential](apiVersion, "Credential")

// unwanted is an error after which the Credential keeps only the copies that
// this pass has declared. After any other it keeps all that it has.
type unwanted struct{ error }

func (u unwanted) Unwrap() error { return u.error }

func reconcileCredential(c *sdk.Context, system string, cred *credential) error {
	label := sdk.Meta{Labels: map[string]string{componentLabel: singleton}}
	credentials.Named(cred.Namespace, cred.Name).Apply(c, credential{Meta: label}, sdk.CreateNever)

	err := provide(c, system, cred)
	if cred.Status.Ready = err == nil; err == nil {
		c.Condition("CredentialReady", sdk.True, "Succeeded", "the identity is in place")
		return nil
	}
	c.Condition("CredentialReady", sdk.False, "Failed", err.Error())
	if errors.As(err, new(unwanted)) {
		c.Report(err)
		return nil
	}
	return err
}

// provide puts the identity where the Credential says that it is, or says why it is not there.
func provide(c *sdk.Context, system string, cred *credential) error {
	copying := cred.Labels[managedLabel] == "true" || cred.Spec.Region != ""
	if copying && cred.Namespace != system {
		if err := checkGrant(c, system, cred); err != nil {
			return err
		}
	}
	id := cred.Spec.IdentityRef
	if id.APIVersion == "" || id.Kind == "" || id.Name == "" {
		return errors.New("spec.identityRef needs an apiVersion, a kind and a name")
	}
	target, err := targetOf(c, system, cred.Spec.Region)
	if err != nil {
		return err
	}

	var hint string
	if copying {
		providers, err := catalogOn(c, target)
		if err != nil {
			return err
		}
		if known, _ := providers.identity(id.APIVersion, id.Kind); known == nil {
			hint = fmt.Sprintf(", and is not copied: no ProviderInterface there has %s %s in its clusterIdentities", id.APIVersion, id.Kind)
		} else if err := copyIdentity(c, system, cred, providers, target); err != nil {
			return err
		}
	}

	ref := objectNamed(id.APIVersion, id.Kind, id.Namespace, id.Name).On(target)
	identity, err := read(c, ref)
	if err == nil && identity == nil {
		err = sdk.Wait("%s does not exist%s", ref, hint)
	}
	if err != nil {
		return unwanted{err}
	}
	return nil
}
