package platformmesh

import (
	"list"

	"tenon.dev/schemas/tenon"
)

#PlatformMesh: tenon.#Kind & {
	group:       "core.platform-mesh.io"
	version:     "v1alpha1"
	kind:        "PlatformMesh"
	plural:      "platformmeshes"
	description: "A kcp installation, and the tree of workspaces that the platform needs in it."
	columns: [
		for step in [["Deployment", "Deployment"], ["KCP", "Kcpsetup"], ["Secret", "Providersecret"], ["Wait", "Wait"]] {
			{name: step[0], jsonPath: ".status.conditions[?(@.type=='\(step[1])Subroutine')].status"}
		},
		{name: "Ready", jsonPath: ".status.conditions[?(@.type=='Ready')].status"},
		{name: "Message", jsonPath: ".status.conditions[?(@.type=='Ready')].message", priority: 1},
	]
	spec: {
		// How the platform is reached from outside.
		exposure: {
			// kcp is at kcp.api under this domain.
			baseDomain: *"portal.localhost" | tenon.#DNSName
			port:       *8443 | #Port
			protocol:   *"https" | "http"
		}
		kcp?: {
			// Further workspaces, each made once its parent is Ready.
			extraWorkspaces?: [...{
				path!: =~"^root(:[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){1,16}$" @tenon(want="a path under root, such as root:orgs:acme, at most 16 deep")
				type!: {
					name!: tenon.#DNSLabel
					// The workspace that holds the type.
					path!: #WorkspacePath
				}
			}] & list.MaxItems(200)
			// Further exports for new workspaces of a type to bind.
			extraDefaultAPIBindings?: [...{
				workspaceTypePath!: "root:security" | "root:orgs" | "root:org" | "root:account" | "root:providers" | "root:provider"
				export!:            tenon.#DNSName
				// The workspace that holds the export.
				path!: #WorkspacePath
			}] & list.MaxItems(100)
			// Kubeconfigs for operators, in place of the default ones.
			providerConnections?: [...#Connection] & list.MaxItems(100)
			// Kubeconfigs for further operators.
			extraProviderConnections?: [...#Connection] & list.MaxItems(100)
		}
		// The ConfigMap whose key profile.yaml lies under values. Unset, it is
		// this object's name and "-profile", if that exists.
		profileConfigMap?: {
			name!:      tenon.#DNSName
			namespace?: "" | tenon.#DNSLabel
		}
		// Settings by component. Only services.infra.values.kcp is used or,
		// without a key "services", infra.values.kcp.
		values?: _
		wait?: {
			// Objects that must have a condition before this one is Ready.
			resourceTypes?: [...{
				tenon.#Selector

				group!:     "" | tenon.#DNSName
				version!:   tenon.#APIName
				kind!:      tenon.#KindName
				namespace?: "" | tenon.#DNSLabel
				// One object, which must exist. Unset, the labels select any number.
				name?:           string
				conditionType:   *"Ready" | string & !=""
				conditionStatus: *"True" | "False" | "Unknown"
			}] & list.MaxItems(100)
		}

		// Accepted and ignored.
		ocm?: {...}
		// Accepted and ignored.
		featureToggles?: [...{...}]
		// Accepted and ignored.
		infraValues?: _
	}
	status: {
		tenon.#Status

		// The workspaces that this object makes.
		kcpWorkspaces?: [...{
			// The workspace's path.
			name!: string
			// kcp's phase, or else Pending, Deleting or Unknown.
			phase!: string
		}]
		// Never set: nothing is polled.
		nextReconcileTime?: string @tenon(format="date-time")
	}
}

// A kubeconfig for an operator.
#Connection: {
	// The Secret to write. Its key is "kubeconfig".
	secret!: tenon.#DNSName
	// The Secret's namespace. Unset, it is kcp's.
	namespace?: "" | tenon.#DNSLabel
	// The workspace. Unset, it is root.
	path?: "" | #WorkspacePath
	// Makes the user an administrator of all of kcp.
	adminAuth?: bool
	// Goes through the external address and not the front proxy's Service.
	external?: bool
	// The server's path, in place of the workspace's.
	rawPath?: =~"^(/[^?#\\s]*)?$" @tenon(want="a URL path such as /services/marketplace")
	// Leads to the virtual workspace of this APIExportEndpointSlice in the workspace.
	endpointSliceName?: "" | tenon.#DNSName
	// An APIExport in the workspace, whose resources the user may use there.
	apiExportName?: "" | tenon.#DNSName
	// Several such exports.
	apiExportNames?: [...tenon.#DNSName] & list.MaxItems(20)
}

#Port: int & >=1 & <=65535

#WorkspacePath: =~"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(:[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?){0,16}$" @tenon(want="a workspace path such as root:orgs")
