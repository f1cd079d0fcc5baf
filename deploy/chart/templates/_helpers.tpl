{{- define "tenon.selector" -}}
app.kubernetes.io/name: tenon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tenon.labels" -}}
{{ include "tenon.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* Takes the root, a name, and a namespace or "". */}}
{{- define "tenon.metadata" -}}
metadata:
  name: {{ index . 1 | quote }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "tenon.labels" (first .) | nindent 4 }}
{{- end }}

{{- /*
A role and its binding to the host. Takes the root, a suffix for the name, a
namespace or "" for the cluster, and the rules.
*/}}
{{- define "tenon.grant" }}
{{- $root := first . }}
{{- $namespace := index . 2 }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $name := printf "tenon:%s:%s:%s" $root.Release.Namespace $root.Release.Name (index . 1) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "tenon.metadata" (list $root $name $namespace) }}
rules: {{- index . 3 | toYaml | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "tenon.metadata" (list $root $name $namespace) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
- kind: ServiceAccount
  namespace: {{ quote $root.Release.Namespace }}
  name: {{ quote $root.Release.Name }}
{{- end }}

{{- define "tenon.shipped" -}}
{{- $names := list }}
{{- range $file, $_ := .Files.Glob "rbac/*.yaml" }}
{{- $names = base $file | trimSuffix ".yaml" | append $names }}
{{- end }}
{{- join ", " $names }}
{{- end }}
