# The host reloads both, so a change restarts no Pod.
apiVersion: v1
kind: ConfigMap
{{ include "tenon.metadata" (list . (print .Release.Name "-config") .Release.Namespace) }}
data:
  config.yaml: | {{- toYaml .Values.config | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tenon.metadata" (list . (print .Release.Name "-policies") .Release.Namespace) }}
data: {{- toYaml .Values.policies | nindent 2 }}
