package engine

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/host/internal/secret"
	"github.com/tenon/tenon/sdk/abi"
)

// secretPlan is the data of a declared Secret. Values are compared with the
// live ones in memory, so no digest of one is ever stored.
type secretPlan struct {
	values   map[string]abi.Value
	resolver secret.Resolver
	sources  []policy.Source
	// due holds the tokens to issue, by their TokenID, with admitted accounts.
	due  map[string]abi.Token
	data map[string][]byte
}

func (s *secretPlan) renews() bool { return s != nil && len(s.due) > 0 }

// changed reports whether a value differs, or an optional one that we wrote has lost its source.
func (s *secretPlan) changed(owned object.Fields) bool {
	if s == nil {
		return false
	}
	for key := range s.values {
		value, wanted := s.data[key]
		if held, ok := s.resolver.Current[key]; wanted && (!ok || !bytes.Equal(held, value)) || !wanted && owned.Field(key) != nil {
			return true
		}
	}
	return false
}

// outline is the Secret with its keys and no values.
func (s *secretPlan) outline(o *object.Object) *object.Object {
	keys := map[string]string{}
	for key := range s.values {
		keys[key] = ""
	}
	return o.With("data", object.Encode(keys))
}

func (o *observer) planSecret(ctx context.Context, w *write) error {
	s := &secretPlan{values: literals(w), due: map[string]abi.Token{}}
	s.resolver = secret.Resolver{Sources: map[abi.Ref]map[string][]byte{}, Tokens: map[string]secret.Token{}, Simulated: o.Simulated}
	w.desired = w.desired.With("data", nil).With("stringData", nil).With("keys", nil)
	if w.live != nil {
		if w.Create == abi.CreateOnce {
			return nil
		}
		s.resolver.Current = w.live.Data()
	}
	w.secret = s

	// The hash covers keys and tokens' descriptions. Literals are values too.
	tokens, held := map[string]abi.Token{}, map[string]string{}
	var sources []abi.SecretKey
	if err := secret.Walk(s.values, s.resolver.Current, func(v abi.Value, current string) error {
		if v.From != nil {
			sources = append(sources, *v.From)
		} else if v.Token != nil {
			id := secret.TokenID(*v.Token)
			if tokens[id] = *v.Token; v.Token.Part == abi.TokenItself {
				held[id] = current
			}
		}
		return nil
	}); err != nil {
		return stalled(ReasonPluginFailed, "plugin %q declares %s: %v", o.Plugin.Name, w.Ref, err)
	}
	ids := slices.Sorted(maps.Keys(tokens))
	w.hash = inventory.Hash(object.Encode(s.outline(w.desired)), object.Encode(ids))

	for _, from := range sources {
		if err := o.drawOn(ctx, s, from); err != nil {
			return err
		}
	}
	mark, _ := o.owner.MarkOn(w.live)
	unchanged := mark.Hash == w.hash || w.live != nil && w.live.Annotations[inventory.AppliedKey+"."+o.owner.Plugin] == w.hash
	if o.Simulated && unchanged && secret.IsRedacted(s.resolver.Current) {
		s.data = s.resolver.Current // there is nothing to compare with
		return nil
	}
	for _, id := range ids {
		current, written := held[id]
		if !written {
			return stalled(ReasonPluginFailed, "plugin %q declares %s with the times of a token that it does not hold", o.Plugin.Name, w.Ref)
		}
		if !unchanged {
			current = ""
		}
		if err := o.planToken(ctx, s, tokens[id], current); err != nil {
			return err
		}
	}

	var err error
	switch s.data, err = s.resolver.Resolve(s.values); {
	case errors.Is(err, secret.ErrMissing) && o.AssumeReady:
		s.values = maps.Clone(s.values)
		for key := range s.values {
			s.values[key] = abi.Value{Random: 1}
		}
		s.data, err = s.resolver.Resolve(s.values)
		return err
	case errors.Is(err, secret.ErrMissing):
		return waiting(ReasonWaiting, "%s: %v", w.Ref, err)
	case err != nil:
		return stalled(ReasonInvalid, "%s: %v", w.Ref, err)
	}
	return nil
}

// literals returns a write's references together with the data in its object.
func literals(w *write) map[string]abi.Value {
	values := map[string]abi.Value{}
	for key, value := range w.desired.Data() {
		values[key] = abi.Value{Raw: value}
	}
	w.desired.Get("stringData").ForEach(func(key, value gjson.Result) bool {
		values[key.Str] = abi.Value{Literal: []byte(value.Raw)}
		return true
	})
	maps.Copy(values, w.Data)
	return values
}

func (o *observer) drawOn(ctx context.Context, s *secretPlan, from abi.SecretKey) error {
	if !object.IsSecret(from.Secret.APIVersion, from.Secret.Kind) {
		return stalled(ReasonPluginFailed, "plugin %q takes a key of %s, which is no Secret", o.Plugin.Name, from.Secret)
	}
	ref, source, err := o.read(ctx, plugin.Read, from.Secret)
	if err != nil {
		return err
	}
	if source != nil {
		s.resolver.Sources[from.Secret] = source.Data()
	}
	s.addSource(ref, from.Key, from.Path...)
	return nil
}

func (s *secretPlan) addSource(ref abi.Ref, key string, path ...string) {
	source := policy.Source{
		Kind: ref.Kind, Target: policyName(ref.Target), Namespace: ref.Namespace, Name: ref.Name, Key: key, Path: strings.Join(path, "/"),
	}
	if !slices.Contains(s.sources, source) {
		s.sources = append(s.sources, source)
	}
}

// planToken keeps the token that the Secret holds, unless it is due or its account was replaced.
func (o *observer) planToken(ctx context.Context, s *secretPlan, wanted abi.Token, current string) error {
	if wanted.Account.APIVersion != "v1" || wanted.Account.Kind != "ServiceAccount" {
		return stalled(ReasonPluginFailed, "plugin %q asks for a token of %s, which is no ServiceAccount", o.Plugin.Name, wanted.Account)
	}
	ref, account, err := o.read(ctx, plugin.Token, wanted.Account)
	if err != nil {
		return err
	}
	if account == nil {
		return waiting(ReasonWaiting, "%s does not exist", ref)
	}
	s.addSource(ref, "")
	id := secret.TokenID(wanted)
	token, ok := secret.ParseToken(current)
	if renewAt := token.RenewAt(wanted, o.MaxTokenAge); ok && token.AccountUID == account.UID && (renewAt.IsZero() || o.Now.Before(renewAt)) {
		s.resolver.Tokens[id] = token
		o.outcome.runAt(renewAt)
		return nil
	}
	wanted.Account = ref
	s.due[id] = wanted
	return nil
}

// fill issues the tokens that are due and returns the Secret's data.
func (e *execution) fill(ctx context.Context, s *secretPlan) (map[string][]byte, error) {
	if !s.renews() {
		return s.data, nil
	}
	resolver := s.resolver
	resolver.Tokens = maps.Clone(resolver.Tokens)
	for id, wanted := range s.due {
		value, err := e.server.Token(ctx, e.world(wanted.Account), secret.Lifetime(wanted, e.Now), wanted.Audiences)
		if err != nil {
			return nil, refusal("request a token of", wanted.Account, err)
		}
		token, ok := secret.ParseToken(value)
		if !ok {
			return nil, stalled(ReasonWriteFailed, "the token of %s is no JWT with an expiry", wanted.Account)
		}
		resolver.Tokens[id] = token
		e.locked(func() { e.outcome.runAt(token.RenewAt(wanted, e.MaxTokenAge)) })
	}
	return resolver.Resolve(s.values)
}
