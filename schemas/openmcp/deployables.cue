package openmcp

import "tenon.dev/schemas/tenon"

#DeployableSpec: {
	// The image of both the init Job and the Deployment.
	image!: string & !=""
	imagePullSecrets?: [...#LocalRef]
	// The Job's first arguments. The default is [init].
	initCommand?: [...string]
	// The Deployment's first arguments. The default is [run].
	runCommand?: [...string]
	verbosity: *"INFO" | "DEBUG" | "ERROR" | "info" | "debug" | "error"
	env?: [...{name!: string & !="", value?: string}] @tenon(listMap=name)
	// Volumes, as in a Pod.
	extraVolumes?: [...{name!: string, ...}] @tenon(listMap=name)
	// Volume mounts, as in a container.
	extraVolumeMounts?: [...{name!: string, mountPath!: string, ...}] @tenon(listMap=mountPath)
	runReplicas: *1 | int32 & >=1
	// As in a Pod. Each selector is replaced by one for the Deployment's Pods.
	topologySpreadConstraints?: [...{topologyKey!: string, maxSkew!: int32, whenUnsatisfiable!: string, ...}] @tenon(listMap=topologyKey)
	metrics?: {
		disabled: *false | bool
		// The default is 8080.
		port?: int32 & >=0 & <=65535
		// The default is /metrics.
		path?: string
	}
}

#DeployableStatus: {
	#Status
	metrics?: serviceRef!: #NamespacedRef
}

#DeployableKind: tenon.#Kind & {
	group:   "openmcp.cloud"
	version: "v1alpha1"
	scope:   "Cluster"
	labels: "openmcp.cloud/cluster": "platform"
	columns: [{name: "Phase", jsonPath: ".status.phase"}]
	selectable: [".status.phase"]
	spec: #DeployableSpec
}

#ClusterProvider: #DeployableKind & {
	kind:        "ClusterProvider"
	plural:      "clusterproviders"
	description: "An operator that builds Clusters."
	status:      #DeployableStatus
}

#ServiceProvider: #DeployableKind & {
	kind:        "ServiceProvider"
	plural:      "serviceproviders"
	description: "An operator that adds a service to control planes."
	status: {
		#DeployableStatus

		// The kinds by which its service is ordered. The provider writes this.
		resources?: [...{group!: string, version!: string, kind!: string}]
	}
}

#PlatformService: #DeployableKind & {
	kind:        "PlatformService"
	plural:      "platformservices"
	description: "An operator that serves the platform as a whole."
	status:      #DeployableStatus
}
