// Package tutorial_test follows a plugin's author: docs/tutorial.md as it is
// written, and the way from "tenon plugin new" to a registry.
package tutorial_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
	"github.com/tenon/tenon/conformance/internal/standin"
)

func TestMain(m *testing.M) { harness.Main(m) }

var (
	codeBlock = regexp.MustCompile("(?ms)^```(.*?)\n(.*?)^```$")
	fileTitle = regexp.MustCompile(`title="(.+)"`)
	word      = regexp.MustCompile(`'[^']*'|\S+`)
)

// reader does what the tutorial says.
type reader struct {
	*terminal
	cluster *harness.Cluster
	// ready holds the Database's objects at each time that it became ready.
	ready []map[kube.Kind]kube.Object
}

func TestTheTutorialWorksAsWritten(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(local.Root(), "docs", "tutorial.md"))
	harness.Check(t, err)
	r := &reader{terminal: newTerminal(t, "GOFLAGS=-mod=mod", "GOPROXY=off")}
	for _, block := range codeBlock.FindAllStringSubmatch(string(page), -1) {
		if title := fileTitle.FindStringSubmatch(block[1]); title != nil {
			r.write(title[1], block[2])
		} else if block[1] == "console" {
			r.follow(block[2])
		} else {
			t.Fatalf("this block is neither a file nor a console:\n%s", block[0])
		}
	}

	if len(r.ready) != 3 {
		t.Fatalf("the Database was ready %d times, want after creation, migration and re-creation", len(r.ready))
	}
	created, migrated, recreated := r.ready[0], r.ready[1], r.ready[2]
	if password := created[kube.Secret].SecretValue("password"); len(password) != 32 || password != recreated[kube.Secret].SecretValue("password") {
		t.Error("the password is not 32 characters that survive re-creation")
	}
	if created[kube.PersistentVolumeClaim].GetUID() != recreated[kube.PersistentVolumeClaim].GetUID() {
		t.Error("the volume was replaced")
	}
	if job := migrated[kube.Job]; !strings.Contains(job.String(), "ALTER TABLE") || job.Condition("Complete").Status != "True" {
		t.Errorf("the Database was ready before the new migration had run: %s", job)
	}
	if created[kube.Deployment].GetUID() != migrated[kube.Deployment].GetUID() {
		t.Error("a migration replaced the server")
	}
}

// follow runs a console block's commands, and compares their output.
func (r *reader) follow(console string) {
	for _, step := range strings.Split("\n"+strings.TrimSpace(console), "\n$ ")[1:] {
		command, shown, _ := strings.Cut(step, "\n")
		args := word.FindAllString(command, -1)
		for i := range args {
			args[i] = strings.Trim(args[i], "'")
		}
		pattern := ""
		for line := range strings.Lines(shown) {
			if line = strings.TrimSuffix(line, "\n"); line == "..." {
				pattern += `(.*\n)*`
			} else {
				pattern += regexp.QuoteMeta(line) + `\n`
			}
		}
		if got := r.do(args); !regexp.MustCompile("^" + pattern + "$").MatchString(got) {
			r.t.Fatalf("$ %s\n%s\nbut the tutorial shows:\n%s", command, got, shown)
		}
	}
}

func (r *reader) do(args []string) string {
	switch {
	case slices.Equal(args, []string{"tenon", "run", "--plugins", "."}):
		plugins, err := filepath.Glob(filepath.Join(r.dir, "*.wasm"))
		harness.Check(r.t, err)
		r.cluster = harness.Own(r.t)
		r.cluster.StandIn(standin.Workloads())
		r.startHost(plugins)
	case args[0] == "tenon":
		return r.tenon(args[1:]...)
	case args[0] == "kubectl":
		return r.kubectl(args[1:])
	case args[0] == "cat":
		return r.read(args[1])
	case args[0] == "cd":
		r.dir = filepath.Join(r.dir, args[1])
	default:
		r.t.Fatalf("this test cannot run %q", args)
	}
	return ""
}

// startHost gives the host no more than "tenon plugin rbac" asks for, and a
// namespace of its own, which shows that this is enough.
func (r *reader) startHost(plugins []string) {
	ns := r.cluster.Namespace()
	r.cluster.WaitExists(kube.ServiceAccount.Named(ns, "default"))
	r.cluster.Apply(r.tenon(append([]string{"plugin", "rbac", "--service-account", ns + "/default"}, plugins...)...))
	r.cluster.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: own, namespace: %[1]s},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: default, namespace: %[1]s}]}`, ns)
	r.cluster.AsServiceAccount(ns, "default").StartHost(harness.HostOptions{Plugins: plugins, Namespace: ns, Args: []string{"--plugin-objects=false"}})
}

// kubectl stands in for that program, for the commands that the tutorial has.
func (r *reader) kubectl(args []string) (output string) {
	const printed = "database.example.com/orders "
	c, orders := r.cluster, kube.Kind{APIVersion: "example.com/v1alpha1", Kind: "Database"}.Named("default", "orders")
	switch command := strings.Join(args, " "); {
	case strings.HasPrefix(command, "apply -f "):
		c.Apply(r.read(args[2]))
		return printed + "created\n"
	case strings.HasPrefix(command, "patch database/orders --type=merge -p "):
		c.Patch(orders, args[4])
		return printed + "patched\n"
	case command == "wait --for=condition=Ready --timeout=5m database/orders":
		c.WaitCondition(orders, "Ready", "True")
		objects := map[kube.Kind]kube.Object{kube.Job: c.Get(kube.Job.Named("default", "orders-migrate"))}
		for _, kind := range []kube.Kind{kube.Secret, kube.PersistentVolumeClaim, kube.Deployment} {
			objects[kind] = c.Get(kind.Named("default", "orders"))
		}
		r.ready = append(r.ready, objects)
		return printed + "condition met\n"
	case command == "delete database/orders":
		c.Delete(orders)
		c.WaitGone(orders)
	case command == "get secrets,persistentvolumeclaims,deployments,jobs -o name":
		for _, kind := range []kube.Kind{kube.Secret, kube.PersistentVolumeClaim, kube.Deployment, kube.Job} {
			for _, o := range c.List(kind, "default") {
				output += strings.ToLower(kind.GVK().GroupKind().String()) + "/" + o.GetName() + "\n"
			}
		}
	default:
		r.t.Fatalf("this test cannot run kubectl %s", command)
	}
	return output
}
