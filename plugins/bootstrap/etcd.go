package main

import (
	"fmt"
	"path"

	"github.com/tenon/tenon/sdk"
)

var etcds = sdk.NewKind[etcd]("druid.gardener.cloud/v1alpha1", "Etcd")

type etcd struct {
	sdk.Meta `json:"metadata,omitzero"`
	Spec     etcdSpec `json:"spec"`
	Status   struct {
		Ready              bool
		ObservedGeneration int64
	} `json:"status,omitzero"`
}

type etcdSpec struct {
	Replicas int               `json:"replicas"`
	Labels   map[string]string `json:"labels"`
	Etcd     struct {
		member
		Image      string `json:"image,omitzero"`
		Metrics    string `json:"metrics"`
		ClientPort int    `json:"clientPort"`
	} `json:"etcd"`
	Backup struct {
		backup
		Image string `json:"image,omitzero"`
	} `json:"backup"`
	SharedConfig map[string]string `json:"sharedConfig"`
}

// member and backup are the values that reach an Etcd as they are.
type member struct {
	ServerPort              int       `json:"serverPort"`
	Quota                   any       `json:"quota"`
	DefragmentationSchedule string    `json:"defragmentationSchedule"`
	Resources               resources `json:"resources"`
}

type backup struct {
	Port                     int               `json:"port"`
	FullSnapshotSchedule     string            `json:"fullSnapshotSchedule"`
	GarbageCollectionPolicy  string            `json:"garbageCollectionPolicy"`
	GarbageCollectionPeriod  string            `json:"garbageCollectionPeriod"`
	DeltaSnapshotPeriod      string            `json:"deltaSnapshotPeriod"`
	DeltaSnapshotMemoryLimit any               `json:"deltaSnapshotMemoryLimit"`
	Resources                resources         `json:"resources"`
	Compression              map[string]any    `json:"compression,omitempty"`
	LeaderElection           map[string]string `json:"leaderElection,omitempty"`
	Store                    store             `json:"store,omitzero"`
}

type store struct {
	Prefix           string    `json:"prefix"`
	Container        string    `json:"container,omitzero"`
	Provider         string    `json:"provider,omitzero"`
	EndpointOverride string    `json:"endpointOverride,omitzero"`
	SecretRef        reference `json:"secretRef,omitzero"`
}

type etcdValues struct {
	etcdName
	member
	Replicas int
	Image    image
	Backup   struct {
		backup
		Image image
	}
	SharedConfig map[string]string
}

type etcdName struct {
	Name    string
	Service struct{ Port int }
}

func (in *installation) shardEtcd(shard string) etcdName {
	return etcdName{in.kcp.Etcd.Name + "-" + shard, in.kcp.Etcd.Service}
}

func (in *installation) endpoints(e etcdName) etcdEndpoints {
	return etcdEndpoints{[]string{fmt.Sprintf("http://%s-client.%s.svc.cluster.local:%d", e.Name, in.kcp.Namespace, e.Service.Port)}}
}

func (in *installation) declareEtcd(name etcdName) (sdk.Awaitable, error) {
	values := in.kcp.Etcd
	want := etcd{Spec: etcdSpec{
		Replicas:     values.Replicas,
		Labels:       map[string]string{"app": "etcd-statefulset", "gardener.cloud/role": "controlplane", "role": "kcp"},
		SharedConfig: values.SharedConfig,
	}}
	spec := &want.Spec
	spec.Etcd.member, spec.Etcd.Image = values.member, values.Image.String()
	spec.Etcd.Metrics, spec.Etcd.ClientPort = "basic", name.Service.Port
	spec.Backup.backup, spec.Backup.Image = values.Backup.backup, values.Backup.Image.String()
	// Under one prefix, an Etcd would restore another's snapshots.
	if spec.Backup.Store != (store{}) && name.Name != values.Name {
		spec.Backup.Store.Prefix = path.Clean(spec.Backup.Store.Prefix) + "-" + name.Name
	}

	ref := etcds.Named(in.kcp.Namespace, name.Name)
	live, err := ref.Get(in.c)
	if err != nil {
		return nil, err
	}
	if live != nil && values.Replicas != 0 && values.Replicas < live.Spec.Replicas {
		return nil, invalid("kcp.etcd.replicas: %s has %d, and etcd-druid can only add to them or go to 0", ref, live.Spec.Replicas)
	}
	// etcd-druid takes up an edit only when told to, and then removes the annotation.
	if live != nil && live.Status.ObservedGeneration != 0 && live.Status.ObservedGeneration != live.Generation {
		want.Annotations = map[string]string{"druid.gardener.cloud/operation": "reconcile"}
	}
	return ref.Apply(in.c, want).Until(func(live *etcd) string {
		switch {
		case !live.Status.Ready:
			return "not ready yet"
		case live.Status.ObservedGeneration != 0 && live.Status.ObservedGeneration != live.Generation:
			return "etcd-druid has not taken up the latest change"
		}
		return ""
	}), nil
}

// String is the image as etcd-druid takes it, or "" for its default.
func (i image) String() string {
	if i.Tag == "" {
		return i.Repository
	}
	return i.Repository + ":" + i.Tag
}
