package target

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
)

const (
	// A write may pass through admission webhooks, which get 30 s at most.
	writeTimeout = 35 * time.Second
	readTimeout  = 10 * time.Second
	maxInFlight  = 64
	maxResponse  = 256 << 20
)

// client speaks JSON to one API server. Objects stay bytes from the wire to
// the guest, which client-go's typed and unstructured clients do not allow.
type client struct {
	http     *http.Client
	base     string
	inKCP    bool
	inFlight chan struct{}
	// failure is why the last request got no answer.
	failure atomic.Pointer[error]
}

var workspaceSuffix = regexp.MustCompile(`(/services/.*|/clusters/[^/]*)?/*$`)

func newClient(settings *rest.Config, key clusterKey) (*client, error) {
	settings = rest.CopyConfig(settings)
	settings.UserAgent, settings.Timeout, settings.DisableCompression = "tenon", 0, true
	// With a dialer of its own, a transport is not kept in client-go's cache for ever.
	settings.Dial = (&net.Dialer{Timeout: readTimeout, KeepAlive: 30 * time.Second}).DialContext
	server, _, err := rest.DefaultServerUrlFor(settings)
	if err != nil {
		return nil, errors.New("its server is not a URL")
	}
	httpClient, err := rest.HTTPClientFor(settings)
	if err != nil {
		return nil, errors.New("its certificates or credentials cannot be used")
	}
	c := &client{
		// A redirect would carry the credentials to another server.
		http: &http.Client{Transport: httpClient.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		base: strings.TrimRight(server.String(), "/"), inFlight: make(chan struct{}, maxInFlight),
	}
	switch {
	case key.endpoint != "":
		c.base = strings.TrimRight(key.endpoint, "/")
	case key.path != "":
		server.Path, server.RawPath = workspaceSuffix.ReplaceAllString(server.Path, "")+"/clusters/"+key.path, ""
		c.base = server.String()
	}
	c.inKCP = key.endpoint != "" || strings.Contains(c.base, "/clusters/")
	return c, nil
}

type request struct {
	method, path        string
	query               url.Values
	accept, contentType string
	body                []byte
}

// do returns the body of a successful answer. A refusal is a *apierrors.StatusError.
func (c *client) do(ctx context.Context, r request) ([]byte, error) {
	timeout := writeTimeout
	if r.method == http.MethodGet {
		timeout = readTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case c.inFlight <- struct{}{}:
		defer func() { <-c.inFlight }()
	case <-ctx.Done():
		return nil, unanswered(ctx.Err())
	}
	response, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, min(cmp.Or(max(response.ContentLength, 0), 4<<10), 1<<20)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(response.Body, maxResponse)); err != nil {
		return nil, unanswered(err)
	}
	return body.Bytes(), nil
}

// send returns a successful response, and waits out a server that asks for that.
func (c *client) send(ctx context.Context, r request) (*http.Response, error) {
	address := c.base + r.path
	if len(r.query) > 0 {
		address += "?" + r.query.Encode()
	}
	if r.contentType == applyPatch {
		r.body = escapeForYAML(r.body)
	}
	for attempt := 1; ; attempt++ {
		req, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
		if err != nil {
			return nil, errors.New("its server is not a URL")
		}
		req.Header.Set("Accept", cmp.Or(r.accept, "application/json"))
		if r.body != nil {
			req.Header.Set("Content-Type", cmp.Or(r.contentType, "application/json"))
		}
		response, err := c.http.Do(req)
		if err != nil {
			if err = unanswered(err); !errors.Is(ctx.Err(), context.Canceled) {
				c.failure.Store(&err)
			}
			return nil, err
		}
		c.failure.Store(nil)
		if response.StatusCode/100 == 2 {
			return response, nil
		}
		err = c.refusal(response)
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		if response.StatusCode != http.StatusTooManyRequests || attempt == 3 {
			return nil, err
		}
		select {
		case <-time.After(time.Duration(min(max(seconds, 1), 3)) * time.Second):
		case <-ctx.Done():
			return nil, err
		}
	}
}

// The server reads an apply as YAML, which refuses these characters or takes them for line breaks.
var unsafeInYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]`)

func escapeForYAML(text []byte) []byte {
	if !slices.ContainsFunc(text, func(b byte) bool { return b >= 0x7f }) {
		return text
	}
	return unsafeInYAML.ReplaceAllFunc(text, func(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) })
}

var errNoWorkspaceAccess = errors.New("kcp answers 403: the workspace is not ready, or these credentials may not enter it")

func (c *client) refusal(response *http.Response) error {
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // what arrived is enough
	var status metav1.Status
	if kjson.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		// Whatever else answered is not repeated: a tenant's kubeconfig may name any server.
		status = metav1.Status{Status: metav1.StatusFailure, Message: "the server answers " + strconv.Itoa(response.StatusCode) + " " + http.StatusText(response.StatusCode)}
	}
	status.Code = int32(response.StatusCode)
	if c.inKCP && response.StatusCode == http.StatusForbidden && strings.Contains(status.Message, "access not permitted") {
		return errNoWorkspaceAccess
	}
	return &apierrors.StatusError{ErrStatus: status}
}

func (c *client) lastFailure() error {
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// unanswered words a failure without addresses: they may come from a Secret,
// and a port that differs each time would keep a status from settling.
func unanswered(err error) error {
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.Is(err, context.DeadlineExceeded) || timeout != nil && timeout.Timeout():
		return errors.New("no answer in time")
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("connection refused")
	case errors.As(err, new(*net.DNSError)):
		return errors.New("its server's name does not resolve")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("its server's certificate does not verify")
	case strings.Contains(err.Error(), "getting credentials"):
		return fmt.Errorf("its credential plugin failed: %w", errors.Unwrap(err))
	}
	return errors.New("the connection failed")
}
