package object

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tenon/tenon/sdk/abi"
)

var (
	apiVersionPattern = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*/)?[a-z][a-z0-9]*$`)
	pathPattern       = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(:[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
)

// Validate checks that each part of a Ref stays one segment of a URL.
func Validate(ref abi.Ref, named bool) error {
	t := ref.Target
	switch {
	case !apiVersionPattern.MatchString(ref.APIVersion):
		return fmt.Errorf("%q is not an apiVersion", ref.APIVersion)
	case ref.Kind == "" || !isSegment(ref.Kind):
		return fmt.Errorf("%q is not a kind", ref.Kind)
	case named && ref.Name == "":
		return fmt.Errorf("a %s has no name", ref.Kind)
	case !isSegment(ref.Name):
		return fmt.Errorf("%q is not a name for a %s", ref.Name, ref.Kind)
	case !isSegment(ref.Namespace):
		return fmt.Errorf("%q is not a namespace", ref.Namespace)
	case t.Path != "" && !pathPattern.MatchString(t.Path):
		return fmt.Errorf("%q is not a workspace path", t.Path)
	case t.Secret != abi.Kubeconfig{} && (t.Secret.Name == "" || !isSegment(t.Secret.Name) || !isSegment(t.Secret.Namespace)):
		return fmt.Errorf("%q does not name a kubeconfig Secret", t.Secret.Namespace+"/"+t.Secret.Name)
	case t.Host && t.Connection != "" || (t.Host || t.Connection != "") && t.Secret.Name != "":
		return errors.New("a target takes only one of host, connection and secret")
	}
	return nil
}

func isSegment(s string) bool {
	return len(s) <= 253 && s != "." && s != ".." && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r == '/' || r == '%' })
}

// ParseTarget is the reverse of abi.Target.String. An empty name is the hosting cluster.
func ParseTarget(name string) (abi.Target, error) {
	switch kind, rest, _ := strings.Cut(name, ":"); {
	case name == "" || name == "host":
		return abi.Target{Host: true}, nil
	case kind == "kcp" && pathPattern.MatchString(rest):
		return abi.Target{Path: rest}, nil
	case kind == "connection" && rest != "":
		return abi.Target{Connection: rest}, nil
	case kind == "secret":
		if namespace, secret, ok := strings.Cut(rest, "/"); ok && namespace != "" && secret != "" {
			return abi.Target{Secret: abi.Kubeconfig{Namespace: namespace, Name: secret}}, nil
		}
	}
	return abi.Target{}, fmt.Errorf("%q is not kcp:PATH, secret:NAMESPACE/NAME or connection:NAME", name)
}
