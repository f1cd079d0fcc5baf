package inventory

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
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
	// VanishedPrefix, followed by a plugin's name, says since when a parent has asked to take others' claims off.
	VanishedPrefix = "tenon.dev/vanished."
)

// IsRecord reports whether an annotation is one that the host keeps.
func IsRecord(key string) bool {
	return key == OwnerKey || slices.ContainsFunc([]string{AppliedKey, SharePrefix, Prefix, VanishedPrefix}, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// HasAny reports whether an object has an inventory of any plugin.
func HasAny(o *object.Object) bool { return hasAnnotation(o, Prefix) }

func hasAnnotation(o *object.Object, prefix string) bool {
	for key := range o.Annotations {
		if strings.HasPrefix(key, prefix) {
			return true
		}
	}
	return false
}

// IsMarked reports whether an object has a mark of any parent.
func IsMarked(o *object.Object) bool {
	return o.Annotations[OwnerKey] != "" || hasAnnotation(o, SharePrefix)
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

// ParseOwner is the reverse of OwnerOf for an Owner's Name. The name has no API version, so the Ref's is a guess.
func ParseOwner(name string) (plugin string, parent abi.Ref, ok bool) {
	words := append(strings.Fields(name), "")
	if len(words) < 4 {
		return "", parent, false
	}
	kind, group, _ := strings.Cut(words[1], ".")
	namespace, parentName := path.Split(words[2])
	on, err := object.ParseTarget(words[3])
	parent = abi.Ref{Target: on, APIVersion: path.Join(group, "v1"), Kind: kind, Namespace: strings.TrimSuffix(namespace, "/"), Name: parentName}
	return words[0], parent, err == nil && object.Validate(parent, true) == nil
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

// Wrote reports whether the plugin has made an object, as far as its field managers tell.
func (o Owner) Wrote(live *object.Object) bool {
	return slices.ContainsFunc(live.ManagedFields, func(m object.Manager) bool {
		return m.Subresource == "" && (m.Name == o.Manager("") || m.Name == o.Manager("initial") || m.Name == o.Manager("shared"))
	})
}

// GuestManager is this parent's field manager on someone else's object.
func (o Owner) GuestManager() string { return o.Manager(o.hash) }

// Mark is what a parent has recorded on an object.
type Mark struct {
	// Shared says that the mark is under the parent's ShareKey.
	Shared bool
	// Hash is that of the fields last applied.
	Hash string
	// At is the Place of the object that the mark was written on. Marks of the first release have none.
	At                 string
	Retain, Background bool
	// Released says that the parent has left Tenon. Its claim stays, to keep the other holders from deleting the object.
	Released bool
	Holder   abi.Holder
}

// Holds reports whether the mark is that of one of several holders.
func (m Mark) Holds() bool { return m.Holder != abi.Holder{} }

// Claim is the finalizer or label of a mark that Holds.
func (m Mark) Claim() string { return m.Holder.Prefix + m.Holder.Name }

// Stands reports whether the mark's claim is on an object.
func (m Mark) Stands(live *object.Object) bool {
	return m.Holds() && slices.Contains(Holders(live, m.Holder), m.Claim())
}

// Place tells an object from those that its annotations may be copied to. It outlasts a restore.
func Place(o *object.Object) string {
	return Hash([]byte(o.Kind + " " + o.Namespace + "/" + o.Name))[:8]
}

func (m Mark) copiedTo(o *object.Object) bool { return m.At != "" && m.At != Place(o) }

// OwnerName returns whom an object belongs to, or "" if it has no owner or only a copy of another object's mark.
func OwnerName(live *object.Object) string {
	if parseMark(live.Annotations[AppliedKey]).copiedTo(live) {
		return ""
	}
	return live.Annotations[OwnerKey]
}

// Same reports whether a stored annotation is as good as the one wanted. One
// without its Place is, so that an upgrade writes no object.
func Same(stored, wanted string) bool {
	return stored == wanted || strings.Contains(wanted, "at=") && stored == strings.TrimSpace(wanted[:strings.LastIndex(wanted, "at=")])
}

// MarkOn returns this parent's mark on an object, which may be nil.
func (o Owner) MarkOn(live *object.Object) (Mark, bool) {
	if live == nil {
		return Mark{}, false
	}
	value, ok := live.Annotations[o.ShareKey()]
	mark := parseMark(value)
	if mark.Shared = true; live.Annotations[OwnerKey] == o.Name {
		mark, ok = parseMark(live.Annotations[AppliedKey]), true
	}
	if mark.copiedTo(live) {
		return Mark{}, false
	}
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
	if m.At != "" {
		words = append(words, "at="+m.At)
	}
	return strings.Join(words, " ")
}

func parseMark(value string) (m Mark) {
	for word := range strings.FieldsSeq(value) {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "hash":
			m.Hash = value
		case "at":
			m.At = value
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

// Released reports whether the mark in that annotation is of a parent that has left Tenon.
func Released(live *object.Object, key string) bool { return parseMark(live.Annotations[key]).Released }
