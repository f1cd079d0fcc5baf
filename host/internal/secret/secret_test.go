package secret_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tenon/tenon/host/internal/secret"
	"github.com/tenon/tenon/sdk/abi"
)

var source = abi.Ref{APIVersion: "v1", Kind: "Secret", Name: "source"}

const kubeconfig = `
current-context: second
contexts: [{name: first, context: {cluster: a, user: a}}, {name: second, context: {cluster: b, user: b}}]
clusters: [{name: a, cluster: {server: one}}, {name: b, cluster: {server: two}}]
users: [{name: b, user: {token: hunter2, id: 9007199254740993}}]
`

func resolve(v abi.Value) (string, error) {
	data := map[string]abi.Value{"k": v}
	if err := secret.Walk(data, nil, func(abi.Value, string) error { return nil }); err != nil {
		return "", err
	}
	resolver := secret.Resolver{Sources: map[abi.Ref]map[string][]byte{source: {
		"config": []byte(kubeconfig), "windows": []byte("\ufeff" + strings.ReplaceAll(kubeconfig, "\n", "\r\n")),
		"broken": []byte("{hunter2: ["), "binary": {0xff, 0},
	}}}
	resolved, err := resolver.Resolve(data)
	return string(resolved["k"]), err
}

func from(key string, path ...string) abi.Value {
	return abi.Value{From: &abi.SecretKey{Secret: source, Key: key, Path: path}}
}

func TestAPathLeadsIntoYAML(t *testing.T) {
	for want, v := range map[string]abi.Value{
		"two":              from("config", "$cluster", "server"),
		"hunter2":          from("windows", "$user", "token"),
		"9007199254740993": from("config", "users", "0", "user", "id"),
		"server: one\n":    from("config", "clusters", "a", "cluster"),
		"\xff\x00":         from("binary"),
		"/wA=":             {Base64: new(from("binary"))},
		"a: \"123\"\n":     {Map: map[string]abi.Value{"a": {Literal: []byte(`"123"`)}}},
	} {
		if got, err := resolve(v); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestWhatIsMissingIsNamedWithoutValues(t *testing.T) {
	for _, v := range []abi.Value{from("absent"), from("config", "users", "1"), from("broken", "a")} {
		if _, err := resolve(v); !errors.Is(err, secret.ErrMissing) || !strings.Contains(err.Error(), v.From.Key) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v: got %v", v.From, err)
		}
	}
}

func TestAShortDescriptionCannotMakeAHugeSecret(t *testing.T) {
	encoded := func(times int) abi.Value {
		v := abi.Value{Random: 4096}
		for range times {
			v = abi.Value{Base64: new(v)}
		}
		return v
	}
	for said, v := range map[string]abi.Value{"over 8 MiB": encoded(30), "over 32 deep": encoded(33), "1 to 4096": {Random: 4097}, "no source": {}} {
		if _, err := resolve(v); err == nil || !strings.Contains(err.Error(), said) {
			t.Errorf("got %v, want %q", err, said)
		}
	}
}

func TestATokenIsRenewedUntilItsLastDay(t *testing.T) {
	token := secret.Token{Issued: time.Unix(1000, 0), Expires: time.Unix(2000, 0)}
	for _, test := range []struct {
		notAfter, seconds int64
		maxAge            time.Duration
		renewAt           time.Time
	}{
		{0, 1000, 0, time.Unix(1800, 0)},
		{0, 1000, time.Minute, time.Unix(1060, 0)},
		{5000, 1000, 0, time.Unix(1800, 0)},
		{1900, 900, 0, time.Time{}},
		{1100, 600, 0, time.Time{}},
	} {
		wanted := abi.Token{Seconds: 1000, NotAfter: test.notAfter}
		if at, seconds := token.RenewAt(wanted, test.maxAge), secret.Lifetime(wanted, token.Issued); !at.Equal(test.renewAt) || seconds != test.seconds {
			t.Errorf("%+v: lasts %d s and is renewed at %d", test, seconds, at.Unix())
		}
	}
}
