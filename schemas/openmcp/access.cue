package openmcp

import (
	"list"
	"strings"

	"tenon.dev/schemas/tenon"
)

// A Kubernetes RBAC rule.
#Rule: {
	verbs!: [...string]
	apiGroups?: [...string]
	resources?: [...string]
	resourceNames?: [...string]
	nonResourceURLs?: [...string]
}

#RoleName: =~"^[^/%]*$" & strings.MaxRunes(253) @tenon(want="a role's name, without / or %")

// A role to create.
#Permission: {
	// The name of the role. By default one is made up.
	name?: #RoleName
	// With a namespace this is a Role, and without one a ClusterRole.
	namespace?: "" | tenon.#DNSLabel
	// Leaves it to someone else to create the namespace.
	disableAutomaticNamespaceCreation?: bool
	rules!: [...#Rule]
}

// A role that exists.
#RoleRef: {
	kind!: "Role" | "ClusterRole"
	name!: #RoleName & !=""
	// Where the role applies. Without it, a ClusterRole applies everywhere.
	namespace?: "" | tenon.#DNSLabel

	#rules: "namespace: required for a Role": kind == "ClusterRole" || [if namespace != _|_ {namespace != ""}, false][0]
}

// Gives each subject each role.
#RoleBinding: {
	subjects!: [...{
		kind!: "User" | "Group" | "ServiceAccount"
		// A User or Group gets the provider's prefix, unless it starts with "::".
		name!:      string & !=""
		apiGroup?:  string
		namespace?: string
	}]
	roleRefs!: [...#RoleRef]
}

// The rights of a token.
#Token: {
	permissions?: [...#Permission] & list.MaxItems(256)
	roleRefs?: [...#RoleRef] & list.MaxItems(256)
}

// An OpenID Connect issuer.
#Issuer: {
	name:      tenon.#DNSName & !="system"
	issuer!:   =~"^https?://[^\\s/$.?#][^\\s]+$" @tenon(want="a URL such as https://login.example.com")
	clientID!: string & !=""
	extraScopes?: [...string]
	usernameClaim: *"sub" | string
	groupsClaim:   *"groups" | string
	// Goes before each user's name. The default is the name and a colon; "-" is none.
	usernamePrefix?: string
	// The same for groups.
	groupsPrefix?: string
}

#AccessRequest: #ClustersKind & {
	kind:        "AccessRequest"
	plural:      "accessrequests"
	description: "Asks for a kubeconfig with certain rights on a Cluster."
	shortNames: ["ar", "areq"]
	columns: [
		{name: "Phase", jsonPath: ".status.phase"},
		{name: "Cluster", jsonPath: ".spec.clusterRef.name"},
		{name: "Secret", jsonPath: ".status.secretRef.name"},
	]
	selectable: [".status.phase"]
	spec: {
		// The Cluster. It is filled in from requestRef, and wins over it.
		clusterRef?: #NamespacedRef @tenon(immutable)
		// A ClusterRequest that leads to the Cluster.
		requestRef?: #NamespacedRef @tenon(immutable)
		// The older spelling of token.permissions.
		permissions?: [...#Permission] & list.MaxItems(256)
		token?: #Token
		// Lets an issuer's users in.
		oidc?: {
			#Issuer
			roleBindings!: [...#RoleBinding]
			// Roles to create, for roleBindings to name.
			roles?: [...#Permission] & list.MaxItems(256)
		}
		// How long after its creation the request is deleted.
		ttl?: =~"^([0-9]+(\\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$" @tenon(want="a duration such as 90m or 24h")

		#rules: {
			"give exactly one of token, oidc and permissions": len([if token != _|_ {1}, if oidc != _|_ {1}, if permissions != _|_ {1}]) == 1
			"give clusterRef or requestRef":                   len([if clusterRef != _|_ {1}, if requestRef != _|_ {1}]) > 0
		}
	} @tenon(cel="!has(oldSelf.clusterRef) || has(self.clusterRef)", message="clusterRef stays once it is set") @tenon(cel="!has(oldSelf.requestRef) || has(self.requestRef)", message="requestRef stays once it is set") @tenon(cel="[has(self.token), has(self.oidc), has(self.permissions)].exists_one(given, given)", message="give exactly one of token, oidc and permissions")
	status: {
		#Status

		// The Secret that holds the kubeconfig.
		secretRef?: #LocalRef
	}
}
