package bootstrap

import (
	"list"
	"strings"

	"tenon.dev/schemas/platformmesh"
	"tenon.dev/schemas/tenon"
)

// The values of the component "infra". Its other keys are for other charts.
#Values: {
	kcp: #KCP
	...
}

#KCP: {
	// Where kcp runs.
	namespace: *"platform-mesh-system" | tenon.#DNSLabel
	// The front proxy as users reach it. Its Service has this port too.
	external: {
		hostname: *"localhost" | tenon.#DNSName
		port:     *8443 | platformmesh.#Port
	}
	// Unset, kcp-operator chooses.
	image: #Image

	// What signs kcp's certificates. Without either, a self-signed Issuer is made.
	certificates: {
		issuerRef: {
			name?: tenon.#DNSName
			kind:  *"Issuer" | tenon.#KindName
			group: *"cert-manager.io" | tenon.#DNSName
		}
		caSecretRef: name?: tenon.#DNSName

		#rules: "give at most one of issuerRef and caSecretRef": issuerRef.name == _|_ || caSecretRef.name == _|_
	}

	rootShard: {
		#Server
		#Address
	}
	// Further shards. They take the root shard's replicas, arguments and resources.
	shards: [...{
		name!: #ShortName
		#Address
	}] & list.MaxItems(64) @tenon(listMap=name)
	// Used only with shards.
	cacheServer: {
		name: *"cache-server" | #ShortName
		etcd: #EtcdName & {name: *"etcd-cache" | #ShortName}
	}
	frontProxy: {
		#Server
		name:       *"frontproxy" | #ShortName
		clusterIP?: =~"^[0-9a-fA-F.:]*$" @tenon(want="an IP address")
		additionalPathMappings: *[
			{path: "/services/contentconfigurations", backend: "https://virtual-workspaces.platform-mesh-system:8443"},
			{path: "/services/marketplace", backend: "https://virtual-workspaces.platform-mesh-system:8443"},
		] | [...#PathMapping]
		// Ignored: the port is external.port.
		port?: platformmesh.#Port
	}

	etcd: {
		#EtcdName
		name:                    *"etcd-kcp" | #ShortName
		replicas:                *1 | int & >=0 & <=99
		serverPort:              *2380 | platformmesh.#Port
		quota:                   *"8Gi" | #Quantity
		defragmentationSchedule: *"0 */24 * * *" | #Schedule
		image:                   #EtcdImage
		resources: {
			requests: {cpu: *"100m" | #Quantity, memory: *"200Mi" | #Quantity}
			limits: {cpu: *"500m" | #Quantity, memory: *"1Gi" | #Quantity}
		}
		backup: {
			port:                     *8080 | platformmesh.#Port
			fullSnapshotSchedule:     *"0 */24 * * *" | #Schedule
			garbageCollectionPolicy:  *"Exponential" | "LimitBased"
			garbageCollectionPeriod:  *"43200s" | #Duration
			deltaSnapshotPeriod:      *"300s" | #Duration
			deltaSnapshotMemoryLimit: *"1Gi" | #Quantity
			image:                    #EtcdImage
			resources: {
				requests: {cpu: *"23m" | #Quantity, memory: *"128Mi" | #Quantity}
				limits: {cpu: *"200m" | #Quantity, memory: *"1Gi" | #Quantity}
			}
			compression?: {enabled?: bool, policy?: "gzip" | "lzw" | "zlib"}
			leaderElection?: {reelectionPeriod?: #Duration, etcdConnectionTimeout?: #Duration}
			// Where snapshots go. The Etcds of shards and the cache add their names to the prefix.
			store?: {
				prefix!:           string
				container?:        string
				provider?:         string
				endpointOverride?: string
				secretRef?: {name!: tenon.#DNSName, namespace?: tenon.#DNSLabel}
			}
		}
		sharedConfig: {
			autoCompactionMode:      *"periodic" | "revision"
			autoCompactionRetention: *"30m" | string
		}
	}

	// The authorization webhook.
	webhook: {
		enabled:                        *true | bool
		server:                         *"https://rebac-authz-webhook.platform-mesh-system.svc.cluster.local:9443/authz" | #WebhookURL
		authorizationWebhookSecretName: *"kcp-webhook-secret" | tenon.#DNSName
		version:                        *"v1" | "v1beta1"
		// Ignored: the port is in server.
		port?: platformmesh.#Port
		// Ignored: the authority is that of the webhook's Certificate.
		caData?: string
	}

	// Given, it replaces auth.oidc.
	oidc?: #OIDC
	auth: {
		oidc: #OIDC
		// Providers' kubeconfigs hold ServiceAccount tokens.
		serviceAccount?: enabled?: true
		// Ignored: a Kubeconfig issues the administrator's certificate.
		adminCert?: {...}
	}
	// Ignored: no ingress is made.
	istio?: {...}
}

#Server: {
	replicas: *1 | int & >=0 & <=999
	extraArgs: *["--feature-gates=WorkspaceAuthentication=true"] | [...#Argument]
	resources?: {
		requests?: [string]: #Quantity
		limits?: [string]:   #Quantity
	}
}

// Where a shard says it is. Without either field, that is its Service.
#Address: {
	// With external.port.
	hostname?: "" | tenon.#DNSName
	// In place of hostname.
	shardBaseURL?: "" | #URL
}

#EtcdName: {
	name: _
	service: {
		name?: string
		port:  *2379 | platformmesh.#Port
	}

	#rules: {
		if service.name != _|_ {
			"service.name: must be \(name)-client, which is what etcd-druid calls it": service.name == "\(name)-client"
		}
	}
}

#PathMapping: {
	path!:             =~"^/[^?#\\s]*$" @tenon(want="a URL path such as /services/marketplace")
	backend!:          #URL
	backend_server_ca: *"/etc/kcp/tls/ca/tls.crt" | string
	proxy_client_cert: *"/etc/kcp-front-proxy/requestheader-client/tls.crt" | string
	proxy_client_key:  *"/etc/kcp-front-proxy/requestheader-client/tls.key" | string
}

#OIDC: {
	enabled:       *false | bool
	issuerUrl:     *"" | #URL
	clientID:      *"" | string
	groupsClaim:   *"groups" | string
	usernameClaim: *"email" | string
	// A Secret with the issuer's authority.
	caFileRef?: {name!: tenon.#DNSName, key?: string}

	#rules: {
		"issuerUrl: required when OIDC is enabled": !enabled || issuerUrl != ""
		"clientID: required when OIDC is enabled":  !enabled || clientID != ""
	}
}

#Image: {repository?: #Repository, tag?: #Tag}

// etcd-druid takes a whole image or none.
#EtcdImage: {
	repository: *"" | #Repository
	tag:        *"" | #Tag

	#rules: "repository: required with a tag": tag == "" || repository != ""
}

// Short enough for the names of Services and Pods that are made from it.
#ShortName: =~"^[a-z]([-a-z0-9]*[a-z0-9])?$" & strings.MaxRunes(30) @tenon(want="a name of lower-case letters, digits and inner dashes that starts with a letter")

#Argument:   !~"\\{\\{" @tenon(want="an argument whose placeholders are among baseDomain, baseDomainPort, port and protocol")
#URL:        =~"^https?://[^/?#@{}\\s]+[^{}\\s]*$"              @tenon(want="a URL such as https://example.com:8443")
#WebhookURL: =~"^https://[-.a-z0-9]+(:[0-9]+)?(/[^{}\\s]*)?$"   @tenon(want="a URL such as https://webhook.example.com:9443/authz")
#Duration:   =~"^([0-9]+(\\.[0-9]+)?(ns|us|ms|s|m|h))+$"        @tenon(want="a duration such as 300s")
#Quantity:   int & >=0 | =~"^[0-9]+(\\.[0-9]+)?([KMGTPE]i|[mkMGTPE])?$" @tenon(want="a quantity such as 500m or 8Gi")
#Schedule:   =~"^((\\*|[0-9]+)([-/][0-9]+)?\\s+){4}(\\*|[0-9]+)([-/][0-9]+)?$" @tenon(want="five cron fields without lists or names, such as 0 */24 * * *")
#Repository: =~"^[^\\s{}]*$" @tenon(want="an image repository")
#Tag: =~"^[-+.:@_A-Za-z0-9]*$" @tenon(want="an image tag")
