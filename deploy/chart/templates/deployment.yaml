apiVersion: apps/v1
kind: Deployment
{{ include "tenon.metadata" (list . .Release.Name .Release.Namespace) }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "tenon.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tenon.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote .Release.Name }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
      - name: tenon
        image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - run
        - --name={{ .Release.Name }}
        - --namespace={{ .Release.Namespace }}
        {{- with .Values.plugins }}
        - --only={{ join "," . }}
        {{- else }}
        - --plugins=/etc/tenon/no-plugins
        {{- end }}
        - --plugin-objects={{ .Values.pluginObjects.enabled }}
        - --config=/etc/tenon/config/config.yaml
        - --policies=/etc/tenon/policies
        - --leader-elect
        {{- with toString .Values.shard }}
        - {{ print "--shard=" . | quote }}
        {{- end }}
        {{- with .Values.workers }}
        - --workers={{ . }}
        {{- end }}
        {{- with .Values.restoreWait }}
        - --restore-wait={{ . }}
        {{- end }}
        {{- with .Values.policyGrace }}
        - --policy-grace={{ . }}
        {{- end }}
        - --log-format={{ .Values.log.format }}
        - --log-level={{ .Values.log.level }}
        - --metrics-bind-address=:8080
        - --health-probe-bind-address=:8081
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - {name: TENON_CACHE_DIR, value: /tmp/tenon}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: health, containerPort: 8081}
        # A first start compiles the plugins.
        startupProbe:
          httpGet: {path: /healthz, port: health}
          periodSeconds: 2
          failureThreshold: 150
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          timeoutSeconds: 5
        resources: {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: cache, mountPath: /tmp}
        - {name: config, mountPath: /etc/tenon/config, readOnly: true}
        - {name: policies, mountPath: /etc/tenon/policies, readOnly: true}
        {{- if not .Values.plugins }}
        - {name: no-plugins, mountPath: /etc/tenon/no-plugins, readOnly: true}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
      - name: cache
        emptyDir: {{- toYaml .Values.cache | nindent 10 }}
      - name: config
        configMap: {name: {{ .Release.Name }}-config}
      - name: policies
        configMap: {name: {{ .Release.Name }}-policies}
      {{- if not .Values.plugins }}
      - name: no-plugins
        emptyDir: {}
      {{- end }}
      {{- with .Values.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "tenon.selector" . | nindent 12 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
