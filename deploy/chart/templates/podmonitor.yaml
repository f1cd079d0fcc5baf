{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "tenon.metadata" (list . .Release.Name .Release.Namespace) }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "tenon.selector" . | nindent 6 }}
  podMetricsEndpoints:
  - port: metrics
{{- end }}
