package inventory

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// The annotations that mark an object.
const (
	// OwnerKey names the one parent that an object belongs to or, for a shared
	// object, the plugin that made it.
	OwnerKey = "tenon.dev/owner"
	// AppliedKey holds the owner's Mark. Followed by "." and a plugin's name, it
	// holds the hash of the fields that this plugin's holders share.
	AppliedKey = "tenon.dev/applied"
	// SharePrefix, followed by a hash of a parent's name, holds the Mark of a
	// parent that holds the object or has fields on it.
	SharePrefix = "tenon.dev/share."
)

// IsRecord reports whether an annotation is an inventory or part of a mark.
func IsRecord(key string) bool {
	return key == OwnerKey || strings.HasPrefix(key, AppliedKey) || strings.HasPrefix(key, SharePrefix) || strings.HasPrefix(key, Prefix)
}

// HasAny reports whether an object has an inventory of any plugin.
func HasAny(o *object.Object) bool {
	for key := range o.Annotations {
		if strings.HasPrefix(key, Prefix) {
			return true
		}
	}
	return false
}

// Owner is a parent as its plugin's marks name it. It has no UID, so a parent
// that is restored or made again gets its objects back.
type Owner struct {
	Plugin, Name string
	hash         string
}

// OwnerOf returns the Owner for a parent, whose Ref has the target that holds it.
func OwnerOf(plugin string, parent abi.Ref) Owner {
	name := plugin + " " + strings.TrimSuffix(parent.Kind+"."+parent.Group(), ".") + " " + strings.TrimPrefix(parent.Namespace+"/"+parent.Name, "/")
	if on := parent.Target.String(); on != "host" {
		name += " " + on
	}
	return Owner{plugin, name, Hash([]byte(name))}
}

// Hash is the short digest that marks use.
func Hash(parts ...[]byte) string {
	digest := sha256.New()
	for _, part := range parts {
		digest.Write(part)
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
}

// ShareKey is the annotation for this parent's Mark on an object that is not its own.
func (o Owner) ShareKey() string { return SharePrefix + o.hash }

// Manager is the plugin's field manager for a role; "" is for the objects that it owns.
func (o Owner) Manager(role string) string {
	return strings.TrimSuffix(object.ManagerPrefix+o.Plugin+"/"+role, "/")
}

// GuestManager is this parent's field manager on someone else's object.
func (o Owner) GuestManager() string { return o.Manager(o.hash) }

// Mark is what a parent has recorded on an object.
type Mark struct {
	// Shared says that the mark is under the parent's ShareKey.
	Shared bool
	// Hash is that of the fields last applied.
	Hash               string
	Retain, Background bool
	// Released says that the parent has left Tenon. Its claim stays, to keep the other holders from deleting the object.
	Released bool
	Holder   abi.Holder
}

// Holds reports whether the mark is that of one of several holders.
func (m Mark) Holds() bool { return m.Holder != abi.Holder{} }

// MarkOn returns this parent's mark on an object, which may be nil.
func (o Owner) MarkOn(live *object.Object) (Mark, bool) {
	if live == nil {
		return Mark{}, false
	}
	if live.Annotations[OwnerKey] == o.Name {
		return parseMark(live.Annotations[AppliedKey]), true
	}
	value, ok := live.Annotations[o.ShareKey()]
	mark := parseMark(value)
	mark.Shared = true
	return mark, ok
}

// String is the annotation's value: words such as "hash=9f2c retain".
func (m Mark) String() string {
	var words []string
	if m.Hash != "" {
		words = append(words, "hash="+m.Hash)
	}
	if m.Retain {
		words = append(words, "retain")
	}
	if m.Background {
		words = append(words, "background")
	}
	if m.Released {
		words = append(words, "released")
	}
	if m.Holds() {
		kind := "finalizer="
		if m.Holder.Label {
			kind = "label="
		}
		words = append(words, kind+m.Holder.Prefix+"|"+m.Holder.Name)
	}
	return strings.Join(words, " ")
}

func parseMark(value string) (m Mark) {
	for word := range strings.FieldsSeq(value) {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "hash":
			m.Hash = value
		case "retain":
			m.Retain = true
		case "background":
			m.Background = true
		case "released":
			m.Released = true
		case "finalizer", "label":
			m.Holder.Prefix, m.Holder.Name, _ = strings.Cut(value, "|")
			m.Holder.Label = key == "label"
		}
	}
	return m
}

// Holders returns the sorted finalizers or labels by which an object is held.
func Holders(live *object.Object, like abi.Holder) []string {
	if live == nil {
		return nil
	}
	var holders []string
	add := func(key string) {
		if strings.HasPrefix(key, like.Prefix) {
			holders = append(holders, key)
		}
	}
	if like.Label {
		for key := range live.Labels {
			add(key)
		}
	} else {
		for _, key := range live.Finalizers {
			add(key)
		}
	}
	slices.Sort(holders)
	return holders
}

// HolderMarks returns the annotations of the parents that hold an object in that way.
func HolderMarks(live *object.Object, like abi.Holder) map[string]string {
	marks := map[string]string{}
	if live == nil {
		return marks
	}
	for key, value := range live.Annotations {
		if strings.HasPrefix(key, SharePrefix) && parseMark(value).Holder.Prefix == like.Prefix {
			marks[key] = value
		}
	}
	return marks
}

// Claims returns the marks of all the parents that hold an object, by annotation.
func Claims(live *object.Object) map[string]Mark {
	claims := map[string]Mark{}
	for key, value := range live.Annotations {
		if mark := parseMark(value); strings.HasPrefix(key, SharePrefix) && mark.Holds() {
			claims[key] = mark
		}
	}
	return claims
}
