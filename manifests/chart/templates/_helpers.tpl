{{- define "klusterlet.labels" -}}
app.kubernetes.io/name: klusterlet
app.kubernetes.io/part-of: klusterlet-hosted
{{- end }}

{{- define "klusterlet.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* The kubelet expands $(NAME) in arguments and variables, and reads $$ as $. */}}
{{- define "klusterlet.literal" -}}
{{ replace "$" "$$" . }}
{{- end }}

{{- define "klusterlet.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/* The scheme is spelt out so that applying this over the Go operator's Deployment replaces its HTTPS. */}}
{{- define "klusterlet.container" -}}
image: {{ include "klusterlet.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [klusterlet]
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
  runAsNonRoot: true
startupProbe:
  httpGet: {path: /healthz, port: 8443, scheme: HTTP}
  periodSeconds: 2
  failureThreshold: 30
livenessProbe:
  httpGet: {path: /healthz, port: 8443, scheme: HTTP}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: 8443, scheme: HTTP}
  timeoutSeconds: 5
{{- end }}
