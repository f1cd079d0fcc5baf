package kcp_test

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/rest"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

const (
	widgetExport = `
apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata: {name: v1.widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, listKind: WidgetList, plural: widgets, singular: widget}
  versions: [{name: v1, served: true, storage: true, schema: {type: object}}]
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIExport
metadata: {name: widgets}
spec:
  resources: [{group: example.com, name: widgets, schema: v1.widgets.example.com, storage: {crd: {}}}]
  permissionClaims: [{resource: secrets, verbs: [list]}, {resource: configmaps, verbs: [list]}]`
	widgetBinding = `
apiVersion: apis.kcp.io/v1alpha2
kind: APIBinding
metadata: {name: %s}
spec:
  reference: {export: {path: root, name: widgets}}
  permissionClaims:
  - {resource: secrets, verbs: [list], state: Accepted, selector: {matchAll: true}}
  - {resource: configmaps, verbs: ["*"], state: Accepted, selector: {matchAll: true}}`
	widget   = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: same}}`
	widgets  = "/apis/example.com/v1/widgets"
	metadata = "application/json;as=PartialObjectMetadata%s;g=meta.k8s.io;v=v1"
)

func TestDefaultBindingsAreSuffixedAndAcceptClaims(t *testing.T) {
	bindings := seeded(t).In(system).List(kube.APIBinding, "")
	if len(bindings) != 1 || !regexp.MustCompile(`^`+export+`-\w{5}$`).MatchString(bindings[0].GetName()) ||
		bindings[0].Text(`spec.permissionClaims.#(resource=="secrets").state`) != "Accepted" {
		t.Errorf("got %v", bindings)
	}
}

func TestExportFromFirstBindingToLast(t *testing.T) {
	k := seeded(t)
	root, admin := k.In("root"), k.Admin()
	exported := root.Apply(widgetExport)
	if exported.Text("status.identityHash") != "" {
		t.Error("the identity hash came at once")
	}
	slice := root.WaitCondition(kube.APIExportEndpointSlice.Named("", "widgets"), "APIExportValid", "True")
	hash := root.Get(exported).Text("status.identityHash")
	if len(hash) != 64 || hash == root.Get(kube.APIExport.Named("", "tenancy.kcp.io")).Text("status.identityHash") || slice.Text("status.endpoints.0") != "" {
		t.Errorf("before any binding: hash %q, %s", hash, slice)
	}

	first := k.In(system)
	names := map[*harness.Cluster]string{}
	bind := func(c *harness.Cluster) kube.Object {
		binding := c.WaitField(c.Apply(widgetBinding, "widgets"), "status.phase", "Bound")
		names[c] = c.Apply(widget).GetAnnotations()["kcp.io/cluster"]
		return binding
	}
	binding := bind(first)
	url := root.WaitField(slice, "status.endpoints.#", 1).Text("status.endpoints.0.url")
	if strings.HasPrefix(url, k.URL) || !strings.HasSuffix(url, "/services/apiexport/root/widgets") {
		t.Errorf("the endpoint is %s", url)
	}
	all := url + "/clusters/*"
	wantCodes(t, admin, all, map[string]int{widgets: 404})
	wantCodes(t, admin, url+"/clusters/", map[string]int{
		"*" + widgets:                         200,
		"*/apis/example.com/v1":               200,
		"*" + widgets + "/same":               405,
		"*/api/v1/namespaces/a/secrets":       400,
		names[first] + widgets + "/same":      200,
		system + widgets + "/same":            403,
		"root" + widgets:                      403,
		names[first] + "/api/v1/secrets":      200,
		names[first] + "/api/v1/configmaps":   403,
		names[first] + "/api/v1/namespaces":   403,
		names[first] + "/apis/apps/v1":        404,
		names[first] + "/api/v1/secrets/none": 403,
	})

	list := read(t, get(t, admin, all+widgets, fmt.Sprintf(metadata, "List")).Body)
	if list.Get("kind").Str != "PartialObjectMetadataList" || list.Get(`items.#.metadata.annotations.kcp\.io/cluster`).Raw != `["`+names[first]+`"]` {
		t.Errorf("the wildcard list is %s", list)
	}
	events := json.NewDecoder(get(t, admin, all+widgets+"?watch=true&resourceVersion="+list.Get("metadata.resourceVersion").Str, fmt.Sprintf(metadata, "")).Body)
	watchList := get(t, admin, all+widgets+"?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true").Body
	heard := make(chan int, 1)
	go func() {
		n, _ := watchList.Read(make([]byte, 1))
		heard <- n
	}()

	// Workspaces take turns between the shards, so one of these shares the first's. All have a Widget of the same name.
	others := []*harness.Cluster{root, k.In(exports), k.In("root:providers")}
	for _, c := range others {
		bind(c)
	}
	root.WaitField(slice, "status.endpoints.#", 2)
	var event json.RawMessage
	harness.Check(t, events.Decode(&event))
	joined := gjson.GetBytes(event, `object.metadata.annotations.kcp\.io/cluster`).Str
	if gjson.GetBytes(event, "type").Str != "ADDED" || !slices.ContainsFunc(others, func(c *harness.Cluster) bool { return names[c] == joined }) {
		t.Errorf("the wildcard watch sent %s", event)
	}
	if got := read(t, get(t, admin, all+widgets).Body).Get("items.#.metadata.name").Raw; got != `["same","same"]` {
		t.Errorf("the wildcard list has %s", got)
	}
	if len(heard) > 0 {
		t.Error("a watch-list was answered")
	}

	config := rest.CopyConfig(admin.Config)
	config.Host = url + "/clusters/" + names[first]
	through, err := kube.NewClient(config)
	harness.Check(t, err)
	made, err := through.Apply(harness.Context(t), strings.Replace(widget, "same", "made", 1))
	harness.Check(t, err)
	first.Get(made[0])

	duplicate := first.WaitCondition(first.Apply(widgetBinding, "again"), "BindingUpToDate", "False", "NamingConflicts")
	first.Delete(duplicate)
	first.WaitGone(duplicate)
	for _, c := range append(others, first) {
		c.Delete(binding)
	}
	root.WaitField(slice, "status.endpoints.#", 0)
	first.WaitGone(binding)
	first.WaitField(first.Apply(widgetBinding, "widgets"), "status.phase", "Bound")
	if first.Exists(made[0]) {
		t.Error("an object outlived its binding")
	}
	first.Delete(binding)
	first.WaitGone(binding)
	root.Delete(exported)
	root.WaitGone(slice)
}

func read(t *testing.T, body io.Reader) gjson.Result {
	t.Helper()
	data, err := io.ReadAll(body)
	harness.Check(t, err)
	return gjson.ParseBytes(data)
}
