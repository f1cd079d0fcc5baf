{{- define "tenon.hostRules" }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [""]
  resources: [namespaces, secrets]
  verbs: [get, list, watch]
{{- if .Values.pluginObjects.enabled }}
- apiGroups: [tenon.dev]
  resources: [plugins, policies]
  verbs: [get, list, watch]
- apiGroups: [tenon.dev]
  resources: [plugins/status, policies/status]
  verbs: [patch]
{{- end }}
{{- end }}

{{- define "tenon.namespaceRules" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, patch]
{{- end }}

{{- define "tenon.impersonateRules" }}
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [{{ quote . }}]
  verbs: [impersonate]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
{{ include "tenon.metadata" (list . .Release.Name .Release.Namespace) }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}

{{- range .Values.plugins }}
{{- $role := printf "rbac/%s.yaml" . | $.Files.Get }}
{{- if not $role }}
{{- fail (printf "plugins: %q is not one of %s. Install others as Plugin objects." . (include "tenon.shipped" $)) }}
{{- else if $.Values.rbac.create }}
{{- include "tenon.grant" (list $ (print "plugin-" .) "" (fromYaml $role).rules) }}
{{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- include "tenon.grant" (list . "host" "" (concat (include "tenon.hostRules" . | fromYamlArray) .Values.rbac.extraRules)) }}
{{- include "tenon.grant" (list . "host" .Release.Namespace (include "tenon.namespaceRules" . | fromYamlArray)) }}
{{- range .Values.pluginObjects.serviceAccounts }}
{{- include "tenon.grant" (list $ (print "impersonate-" .name) .namespace (include "tenon.impersonateRules" .name | fromYamlArray)) }}
{{- end }}
{{- end }}
