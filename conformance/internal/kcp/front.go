package kcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// call is a client's request on its way to an API server. Path has lost its /clusters/x.
type call struct {
	kube.Request
	ctx         context.Context
	contentType string
	accept      string
	user        user
}

type user struct {
	name   string
	groups []string
	home   *workspace // of a ServiceAccount
}

// refusal is an answer in Kubernetes' form.
func refusal(code int32, format string, args ...any) error {
	reason := metav1.StatusReason(strings.ReplaceAll(http.StatusText(int(code)), " ", ""))
	if code == http.StatusUnprocessableEntity {
		reason = metav1.StatusReasonInvalid
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprintf(format, args...),
	}}
}

func forbidden(format string, args ...any) error {
	return refusal(http.StatusForbidden, format, args...)
}

var (
	errNoAccess   = forbidden("workspace access not permitted")
	errNoResource = refusal(http.StatusNotFound, "the server could not find the requested resource")
)

func (s *Server) handler(shard int) http.HandlerFunc {
	serve := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		err := s.route(w, r, shard)
		if err == nil {
			return
		}
		var answer *apierrors.StatusError
		if !errors.As(err, &answer) {
			errors.As(refusal(http.StatusServiceUnavailable, "%v", err), &answer)
		}
		w.WriteHeader(int(answer.ErrStatus.Code))
		_ = json.NewEncoder(w).Encode(answer.ErrStatus)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if certificates := r.TLS.PeerCertificates; len(certificates) > 0 && certificates[0].Subject.CommonName == OwnUser {
			serve(w, r)
		} else {
			s.Pass(w, r, serve)
		}
	}
}

// route answers a request, or returns what to refuse it with.
func (s *Server) route(out http.ResponseWriter, r *http.Request, shard int) (err error) {
	if r.URL.Path == "/readyz" {
		out.WriteHeader(http.StatusOK)
		return nil
	}
	c := call{Request: kube.ParseRequest(r), ctx: r.Context(), contentType: r.Header.Get("Content-Type"), accept: "application/json"}
	if c.Body, err = io.ReadAll(r.Body); err != nil {
		return err
	}
	// Answers are edited on their way back, so they must be JSON, and discovery in its plain form.
	if c.Resource != "" {
		accepted := slices.DeleteFunc(strings.Split(r.Header.Get("Accept"), ","), func(a string) bool { return !strings.Contains(a, c.accept) })
		c.accept = strings.Join(append(accepted, c.accept), ",")
	} else if strings.Contains(c.Path, "/openapi/") {
		c.accept = r.Header.Get("Accept")
	}
	prefix, path, _ := strings.Cut(c.Path, "/clusters/"+c.Cluster)
	c.Path = path
	w := s.find(c.Cluster)
	if c.user, err = s.authenticate(r, w); err != nil {
		return err
	}
	if export, ok := strings.CutPrefix(prefix, "/services/apiexport/"); ok && c.Cluster != "" {
		return s.serveExport(out, c, export, shard)
	}
	switch {
	case c.Cluster == "" || prefix != "":
		return errNoResource
	case (w == nil || !w.routed()) && s.AnswerAsShard.Load():
		return refusal(http.StatusNotFound, "workspaces.tenancy.kcp.io %q not found", c.Cluster)
	case w == nil || !w.routed():
		return errNoAccess
	case c.user.home != w && !w.permits(c, authorizationv1.SubjectAccessReviewSpec{NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "access", Path: "/"}}):
		return errNoAccess
	}
	return s.serveWorkspace(out, c, w, w.serves)
}

// authenticate reads a client certificate, or finds the workspace that issued a token.
func (s *Server) authenticate(r *http.Request, likely *workspace) (user, error) {
	if len(r.TLS.PeerCertificates) > 0 {
		subject := r.TLS.PeerCertificates[0].Subject
		groups := slices.DeleteFunc(slices.Clone(subject.Organization), func(g string) bool { return g == "system:masters" })
		return user{name: subject.CommonName, groups: append(groups, "system:authenticated")}, nil
	}
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		for _, w := range append([]*workspace{likely}, s.all()...) {
			review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
			if w != nil && w.Raw.Create(r.Context(), review) == nil && review.Status.Authenticated {
				return user{review.Status.User.Username, review.Status.User.Groups, w}, nil
			}
		}
	}
	return user{}, refusal(http.StatusUnauthorized, "Unauthorized")
}

// permits asks the workspace's RBAC. Another workspace's ServiceAccount is nobody here.
func (w *workspace) permits(c call, question authorizationv1.SubjectAccessReviewSpec) bool {
	if c.user.home != nil && c.user.home != w {
		return false
	}
	question.User, question.Groups = c.user.name, c.user.groups
	review := &authorizationv1.SubjectAccessReview{Spec: question}
	return slices.Contains(c.user.groups, AdminGroup) || w.Raw.Create(c.ctx, review) == nil && review.Status.Allowed
}

// serveWorkspace passes a call on, showing only the groups and resources that are visible.
func (s *Server) serveWorkspace(out http.ResponseWriter, c call, w *workspace, visible func(group, resource string) bool) error {
	if !visible(c.Group, c.Resource) {
		return errNoResource
	}
	ofKCP := c.Method != http.MethodGet && strings.HasSuffix(c.Group, ".kcp.io")
	if ofKCP && c.Method != http.MethodDelete && c.Subresource == "" {
		if err := s.admit(&c, w); err != nil {
			return err
		}
	}
	response, err := w.send(c)
	if ofKCP {
		w.stale.Store(true)
	}
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	for _, name := range []string{"Content-Type", "Retry-After", "Warning"} {
		out.Header()[name] = response.Header[name]
	}
	out.WriteHeader(response.StatusCode)
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		_, _ = io.Copy(out, response.Body)
		return nil
	}
	if c.IsWatch() {
		_ = http.NewResponseController(out).Flush()
	}
	for document := range documents(response.Body) {
		hide(document, c.Group, visible)
		stamp(document, w.name)
		emit(out, document)
	}
	return nil
}

// send makes the call on the workspace's API server, as its user or, without one, as kcp.
func (w *workspace) send(c call) (*http.Response, error) {
	target := url.URL{Path: c.Path, RawQuery: c.Query.Encode()}
	r, err := http.NewRequestWithContext(c.ctx, c.Method, w.Config.Host+target.RequestURI(), bytes.NewReader(c.Body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Accept", c.accept)
	r.Header.Set("Content-Type", c.contentType)
	if c.user.name != "" {
		r.Header.Set("Impersonate-User", c.user.name)
		r.Header["Impersonate-Group"] = c.user.groups
	}
	return w.transport.RoundTrip(r)
}

// fetch is send for an answer of one document. A refusal comes back as an error.
func (w *workspace) fetch(c call) (fields, error) {
	response, err := w.send(c)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	for document := range documents(response.Body) {
		if response.StatusCode >= http.StatusBadRequest {
			return nil, refusal(int32(response.StatusCode), "%v", document["message"])
		}
		return document, nil
	}
	return nil, refusal(http.StatusBadGateway, "%s without a body", response.Status)
}

// with returns the call with one more query parameter.
func (c call) with(key, value string) call {
	query := url.Values{key: {value}}
	for k, v := range c.Query {
		if k != key {
			query[k] = v
		}
	}
	c.Query = query
	return c
}

// documents yields the JSON objects of an answer: one, or a watch's many.
func documents(body io.Reader) func(func(fields) bool) {
	return func(yield func(fields) bool) {
		decoder := json.NewDecoder(body)
		decoder.UseNumber()
		for {
			var document fields
			if decoder.Decode(&document) != nil || !yield(document) {
				return
			}
		}
	}
}

func emit(out http.ResponseWriter, document fields) {
	_ = json.NewEncoder(out).Encode(document)
	_ = http.NewResponseController(out).Flush()
}

// stamp writes the cluster's name on an object, a list's items or a watch event's object.
func stamp(document fields, cluster string) {
	if object, ok := document["object"].(fields); ok && document["kind"] == nil {
		stamp(object, cluster)
	}
	metadata, _ := document["metadata"].(fields)
	if metadata["uid"] != nil {
		if metadata["annotations"] == nil {
			metadata["annotations"] = fields{}
		}
		metadata["annotations"].(fields)["kcp.io/cluster"] = cluster
		return
	}
	items, _ := document["items"].([]any)
	for _, item := range items {
		stamp(item.(fields), cluster)
	}
}

// hide takes what is not visible out of a discovery document.
func hide(document fields, group string, visible func(group, resource string) bool) {
	switch document["kind"] {
	case "APIGroupList":
		document["groups"] = slices.DeleteFunc(document["groups"].([]any), func(g any) bool { return !visible(g.(fields)["name"].(string), "") })
	case "APIResourceList":
		document["resources"] = slices.DeleteFunc(document["resources"].([]any), func(r any) bool {
			resource, _, _ := strings.Cut(r.(fields)["name"].(string), "/")
			return !visible(group, resource)
		})
	}
}
