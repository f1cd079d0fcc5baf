package inventory_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// sample has an entry with every field set, and one for each name.
func sample(n int, name func(i int) string) inventory.Inventory {
	inv := inventory.Inventory{Revision: "sha256:1", Finalizer: "tenon.dev/demo", Finalized: true, Entries: map[inventory.Key]inventory.Entry{}}
	add := func(e inventory.Entry) { inv.Entries[inventory.KeyOf(e.Ref)] = e }
	add(inventory.Entry{Wave: 2, Retain: true, Ref: abi.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: "system:x", Target: abi.Target{
		Secret: abi.Kubeconfig{Namespace: "team", Name: "admin", Key: "value"}, Server: "https://kcp.example", Path: "root:orgs",
		Anchor: abi.Anchor{APIVersion: "example.com/v1", Kind: "Cluster", Namespace: "team", Name: "c", UID: "1"},
	}}})
	for i := range n {
		target := []abi.Target{{}, {Host: true}, {Connection: "edge"}}[i%3]
		add(inventory.Entry{Ref: abi.Ref{Target: target, APIVersion: "v1", Kind: "ConfigMap", Namespace: "team", Name: name(i)}})
	}
	return inv
}

func numbered(i int) string { return fmt.Sprint("item-", i) }

func stored(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(data))
}

// Parents hold these annotations for ever, so never edit the files.
func TestStoredInventoriesStayReadable(t *testing.T) {
	for name, entries := range map[string]int{"v1-plain.json": 4, "v1-compressed.txt": 600} {
		value, want := stored(t, name), sample(entries, numbered)
		if name == "v1-plain.json" {
			want.Declared = []string{"example.com/a"}
		}
		if got, err := inventory.Decode(value); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s decodes to %v, %v", name, got, err)
		}
		// Go does not promise a compressor's bytes.
		got, err := want.Encode()
		if err != nil || got != value && (!strings.HasPrefix(got, "gzip:") || !strings.HasPrefix(value, "gzip:")) {
			t.Errorf("%s encodes to %s, %v", name, got, err)
		}
	}
}

func TestStoredMarksStayReadable(t *testing.T) {
	owner := inventory.OwnerOf("demo", abi.Ref{Target: abi.Target{Path: "root:a"}, APIVersion: "example.com/v2", Kind: "App", Name: "app"})
	const name = "demo App.example.com app kcp:root:a"
	hash := fmt.Sprintf("%.8x", sha256.Sum256([]byte(name)))
	if got, want := fmt.Sprint(owner.Name, owner.Manager(""), owner.GuestManager()), name+"tenon/demo"+"tenon/demo/"+hash; got != want {
		t.Errorf("name and managers are %q, want %q", got, want)
	}
	for value, want := range map[string]abi.Holder{
		"hash=9f retain background":                            {},
		"hash=9f retain background finalizer=a.io/|x":          {Prefix: "a.io/", Name: "x"},
		"hash=9f retain background label=a.io/|x from=a-later": {Prefix: "a.io/", Name: "x", Label: true},
	} {
		for shared, annotations := range map[bool]map[string]string{
			false: {"tenon.dev/owner": name, "tenon.dev/applied": value},
			true:  {"tenon.dev/share." + hash: value},
		} {
			got, ours := owner.MarkOn(&object.Object{Meta: object.Meta{Annotations: annotations}})
			if !ours || got != (inventory.Mark{Shared: shared, Hash: "9f", Retain: true, Background: true, Holder: want}) {
				t.Errorf("%v reads as %+v, %t", annotations, got, ours)
			}
		}
	}
}

func TestAnInventoryTooLargeForAnAnnotationIsRefused(t *testing.T) {
	_, err := sample(5000, func(i int) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(numbered(i)))) }).Encode()
	if err == nil || !strings.Contains(err.Error(), "the limit is 192 KiB") {
		t.Errorf("got %v", err)
	}
}

func TestADamagedInventoryIsRefusedWithItsCause(t *testing.T) {
	var bomb bytes.Buffer
	zipper := gzip.NewWriter(&bomb)
	_, _ = zipper.Write(make([]byte, 9<<20))
	_ = zipper.Close()
	names := make([]string, inventory.MaxEntries+1)
	for i := range names {
		names[i] = numbered(i)
	}
	with := func(names ...string) string {
		return fmt.Sprintf(`{"version":1,"objects":[{"apiVersion":"v1","kind":"Pod","names":%s}]}`, object.Encode(names))
	}
	for said, value := range map[string]string{
		"not an inventory's JSON": "{",
		"format version 2":        `{"version":2}`,
		"is not a name":           with("team/../x"),
		"over 10000 objects":      with(names...),
		"EOF":                     stored(t, "v1-compressed.txt")[:205],
		"over 8 MiB":              "gzip:" + base64.StdEncoding.EncodeToString(bomb.Bytes()),
	} {
		if _, err := inventory.Decode(value); err == nil || !strings.Contains(err.Error(), said) {
			t.Errorf("got %v, want %q", err, said)
		}
	}
}

// What decodes must survive being stored again.
func FuzzDecode(f *testing.F) {
	f.Add(stored(f, "v1-plain.json"))
	f.Add(stored(f, "v1-compressed.txt"))
	f.Fuzz(func(t *testing.T, value string) {
		first, err := inventory.Decode(value)
		if err != nil {
			return
		}
		again, err := first.Encode()
		if err != nil {
			return // too large
		}
		if second, err := inventory.Decode(again); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%v is stored as %s, which decodes to %v, %v", first, again, second, err)
		}
	})
}
