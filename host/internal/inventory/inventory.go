// Package inventory holds the two records that Tenon stores: a parent's list
// of the objects written for it, and the mark on each of those objects. An
// object is deleted only when both agree.
package inventory

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	// Prefix, followed by a plugin's name, is the annotation that holds an inventory.
	Prefix = "tenon.dev/inventory."
	// MaxEntries is the most objects that one parent may have.
	MaxEntries = 10_000

	version = 1
	// A longer inventory is compressed.
	maxPlain = 8 << 10
	// An object's annotations may take 256 KiB in all.
	maxStored   = 192 << 10
	maxExpanded = 8 << 20
	compressed  = "gzip:"
)

// Inventory is what a plugin has written for one parent.
type Inventory struct {
	// Revision is the digest of the plugin file that ran last.
	Revision string
	// UID is that of the parent which last had all of these objects. One that is restored has another.
	UID string
	// Finalizer is the one that the plugin has put on the parent.
	Finalizer string
	// Declared are the further finalizers that the plugin's code has put there.
	Declared []string
	// Finalized says that the plugin's finalize step is done.
	Finalized bool
	Entries   map[Key]Entry
}

// Entry is an object on record. Its options are in its mark, out of the reach
// of those who can only edit the parent.
type Entry struct {
	// Ref has the zero Target for the parent's own cluster.
	abi.Ref
	Wave int
	// Retain is the finalize step's wish to leave the object in place.
	Retain bool
}

// Key is an object's identity. It leaves out the API version, and how a target is reached.
type Key struct {
	Target                       abi.Target
	Group, Kind, Namespace, Name string
}

// KeyOf returns the identity of the object that ref names.
func KeyOf(ref abi.Ref) Key {
	target := ref.Target
	target.Server, target.Secret.Key, target.Anchor = "", "", abi.Anchor{}
	return Key{target, ref.Group(), ref.Kind, ref.Namespace, ref.Name}
}

type stored struct {
	Version   int      `json:"version"`
	Revision  string   `json:"revision,omitzero"`
	UID       string   `json:"uid,omitzero"`
	Finalizer string   `json:"finalizer,omitzero"`
	Declared  []string `json:"declared,omitempty"`
	Finalized bool     `json:"finalized,omitzero"`
	Groups    []group  `json:"objects,omitempty"`
}

type group struct {
	heading
	// Names are "name" or "namespace/name".
	Names []string `json:"names"`
}

type heading struct {
	Target     abi.Target `json:"target,omitzero"`
	APIVersion string     `json:"apiVersion"`
	Kind       string     `json:"kind"`
	Wave       int        `json:"wave,omitzero"`
	Retain     bool       `json:"retain,omitzero"`
}

// Sorted returns the entries by wave, then by kind and name.
func (inv Inventory) Sorted() []Entry {
	return slices.SortedFunc(maps.Values(inv.Entries), func(a, b Entry) int {
		order := cmp.Or(cmp.Compare(a.Wave, b.Wave), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.APIVersion, b.APIVersion),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		if order != 0 {
			return order
		}
		return bytes.Compare(object.Encode(a.Target), object.Encode(b.Target))
	})
}

// Encode returns the annotation's value. Equal inventories give equal values.
func (inv Inventory) Encode() (string, error) {
	if len(inv.Entries) > MaxEntries {
		return "", fmt.Errorf("the inventory would hold %d objects; the limit is %d", len(inv.Entries), MaxEntries)
	}
	record := stored{Version: version, Revision: inv.Revision, UID: inv.UID, Finalizer: inv.Finalizer, Declared: inv.Declared, Finalized: inv.Finalized}
	index := map[heading]int{}
	for _, e := range inv.Sorted() {
		h := heading{e.Target, e.APIVersion, e.Kind, e.Wave, e.Retain}
		i, ok := index[h]
		if !ok {
			i, index[h] = len(record.Groups), len(record.Groups)
			record.Groups = append(record.Groups, group{heading: h})
		}
		record.Groups[i].Names = append(record.Groups[i].Names, strings.TrimPrefix(e.Namespace+"/"+e.Name, "/"))
	}
	plain := object.Encode(record)
	if len(plain) <= maxPlain {
		return string(plain), nil
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	if _, err := zipper.Write(plain); err != nil {
		return "", err
	}
	if err := zipper.Close(); err != nil {
		return "", err
	}
	value := compressed + base64.StdEncoding.EncodeToString(packed.Bytes())
	if len(value) > maxStored || len(plain) > maxExpanded {
		return "", fmt.Errorf("the inventory of %d objects would take %d KiB; the limit is %d KiB", len(inv.Entries), len(value)>>10, maxStored>>10)
	}
	return value, nil
}

// Decode parses an annotation's value. An empty value is an empty inventory.
func Decode(value string) (Inventory, error) {
	inv := Inventory{Entries: map[Key]Entry{}}
	if value == "" {
		return inv, nil
	}
	plain, err := expand(value)
	if err != nil {
		return inv, err
	}
	var record stored
	if err := json.Unmarshal(plain, &record); err != nil {
		return inv, errors.New("it is not an inventory's JSON")
	}
	if record.Version != version {
		return inv, fmt.Errorf("it has format version %d, and this host reads version %d", record.Version, version)
	}
	inv.Revision, inv.UID = record.Revision, record.UID
	inv.Finalizer, inv.Declared, inv.Finalized = record.Finalizer, record.Declared, record.Finalized
	for _, g := range record.Groups {
		for _, name := range g.Names {
			ref := abi.Ref{Target: g.Target, APIVersion: g.APIVersion, Kind: g.Kind, Name: name}
			if namespace, name, ok := strings.Cut(name, "/"); ok {
				ref.Namespace, ref.Name = namespace, name
			}
			if err := object.Validate(ref, true); err != nil {
				return inv, err
			}
			if inv.Entries[KeyOf(ref)] = (Entry{ref, g.Wave, g.Retain}); len(inv.Entries) > MaxEntries {
				return inv, fmt.Errorf("it holds over %d objects", MaxEntries)
			}
		}
	}
	return inv, nil
}

func expand(value string) ([]byte, error) {
	packed, ok := strings.CutPrefix(value, compressed)
	if !ok {
		return []byte(value), nil
	}
	unzipper, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(unzipper, maxExpanded+1))
	if len(plain) > maxExpanded {
		return nil, fmt.Errorf("it expands to over %d MiB", maxExpanded>>20)
	}
	return plain, err
}
