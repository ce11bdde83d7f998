{{- if .Values.monitoring.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: klusterlet
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "klusterlet.labels" . | fromYaml) .Values.monitoring.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector:
    matchNames: [{{ quote .Release.Namespace }}, klusterlet-relay]
  selector:
    matchLabels: {app.kubernetes.io/part-of: klusterlet-hosted}
  podMetricsEndpoints:
    - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: klusterlet
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "klusterlet.labels" . | fromYaml) .Values.monitoring.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "runbook_url: docs/" (printf "runbook_url: %s/" (trimSuffix "/" .Values.monitoring.docsUrl)) | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: klusterlet-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    grafana_dashboard: "1"
    {{- include "klusterlet.labels" . | nindent 4 }}
data:
  klusterlet.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
