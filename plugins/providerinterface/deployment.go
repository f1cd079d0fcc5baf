package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenon/tenon/sdk"
)

const (
	supportedCondition = "CredentialSupported"
	// internalProvider adopts clusters that exist, by a kubeconfig in a Secret.
	internalProvider = infrastructurePrefix + "internal"
)

type deployment struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		Template   string `json:"template"`
		Credential string `json:"credential"`
	} `json:"spec"`
	// Observed is another controller's. A field named Status would be written back.
	Observed struct {
		Region string `json:"region"`
	} `json:"status"`
}

type template struct {
	Status struct {
		Providers []string `json:"providers"`
	} `json:"status"`
}

var (
	deployments = sdk.NewKind[deployment](apiVersion, "ClusterDeployment")
	templates   = sdk.NewKind[template](apiVersion, "ClusterTemplate")
)

// setting is what a ClusterDeployment names. What does not exist is nil.
type setting struct {
	*deployment
	template   *template
	credential *credential
	// target is unknown while elsewhere says why.
	target    sdk.Target
	elsewhere error
	providers []provider
}

type provider struct {
	name     string
	contract *providerInterface
}

func reconcileDeployment(c *sdk.Context, system string, d *deployment) error {
	s, err := survey(c, system, d)
	if err != nil {
		c.Condition(supportedCondition, sdk.Unknown, sdk.ReasonOf(err), err.Error())
		return err
	}
	if err := s.validate(); err != nil {
		c.Condition(supportedCondition, sdk.False, sdk.ReasonOf(err), err.Error())
		c.Report(err)
	} else {
		c.Condition(supportedCondition, sdk.True, "Succeeded", "every infrastructure provider accepts "+s.credential.Spec.IdentityRef.Kind)
	}
	return s.reportInfrastructure(c)
}

// survey reads all that it can: at deletion, the template or the Credential may be gone.
func survey(c *sdk.Context, system string, d *deployment) (s setting, err error) {
	s.deployment = d
	if d.Spec.Template != "" {
		if s.template, err = templates.Named(d.Namespace, d.Spec.Template).Get(c); err != nil {
			return s, err
		}
	}
	if d.Spec.Credential != "" {
		if s.credential, err = credentials.Named(d.Namespace, d.Spec.Credential).Get(c); err != nil {
			return s, err
		}
	}

	// Anyone can name a Region in a Credential. Only a granted one becomes ready.
	region := d.Observed.Region
	switch cred := s.credential; {
	case cred != nil && cred.Status.Ready:
		region = cred.Spec.Region
	case cred != nil && cred.Spec.Region != "" && region == "":
		s.elsewhere = sdk.Wait("its Credential is not ready in Region %s", cred.Spec.Region)
		return s, nil
	}
	if s.target, err = targetOf(c, system, region); sdk.IsWaiting(err) {
		s.elsewhere = err
		return s, nil
	} else if err != nil || s.template == nil {
		return s, err
	}

	installed, err := catalogOn(c, s.target)
	if err != nil {
		return s, err
	}
	for _, name := range s.template.Status.Providers {
		if strings.HasPrefix(name, infrastructurePrefix) {
			contract, err := installed.provider(c, name, region)
			if err != nil {
				return s, err
			}
			s.providers = append(s.providers, provider{name, contract})
		}
	}
	return s, nil
}

// validate says why the providers cannot use the Credential.
func (s setting) validate() error {
	switch {
	case s.template == nil:
		return sdk.Because("TemplateNotFound", sdk.Wait("%s does not exist", templates.Named(s.Namespace, s.Spec.Template)))
	case s.Spec.Credential == "":
		return sdk.Because("CredentialNotFound", errors.New("spec.credential is not set"))
	case s.credential == nil:
		return sdk.Because("CredentialNotFound", sdk.Wait("%s does not exist", credentials.Named(s.Namespace, s.Spec.Credential)))
	case !s.credential.Status.Ready || s.credential.Deleting() || s.elsewhere != nil:
		return sdk.Because("CredentialNotReady", cmp.Or(s.elsewhere, sdk.Wait("%s is not ready", credentials.Named(s.Namespace, s.Spec.Credential))))
	case len(s.providers) == 0:
		return sdk.Because("NoInfrastructureProvider", sdk.Wait("%s has no infrastructure provider in status.providers", templates.Named(s.Namespace, s.Spec.Template)))
	}
	kind := s.credential.Spec.IdentityRef.Kind
	for _, p := range s.providers {
		var accepted []string
		switch {
		case p.name == internalProvider:
			accepted = []string{sdk.Secrets.Kind}
		case p.contract == nil:
			return sdk.Because("UnsupportedProvider", fmt.Errorf("provider %s has no ProviderInterface", p.name))
		default:
			accepted = p.contract.acceptedKinds()
		}
		if len(accepted) == 0 {
			return sdk.Because("UnsupportedProvider", fmt.Errorf("ProviderInterface %s of provider %s lists no kind of identity", p.contract.Name, p.name))
		}
		if !slices.Contains(accepted, kind) {
			return sdk.Because("UnsupportedIdentity", fmt.Errorf("provider %s accepts %s, not %s", p.name, strings.Join(accepted, " or "), kind))
		}
	}
	return nil
}
