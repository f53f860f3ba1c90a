{{- if .Values.monitoring.enabled }}
{{- $name := include "waldex.name" . }}
{{- $labels := merge (include "waldex.labels" . | fromYaml) .Values.monitoring.labels }}
{{- /* Each rule sees only this release's job, or another release could hide that this one is down. */}}
{{- $job := printf "%s/%s" .Release.Namespace $name }}
{{- $alerts := .Files.Get "alerts.yml" | fromYaml }}
{{- range $alerts.groups }}
{{- range .rules }}
{{- $expr := regexReplaceAll `\b(waldex_\w+)` .expr (printf `${1}{job=%q}` $job) }}
{{- $_ := set . "expr" (replace "}{" "," $expr) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "waldex.memberLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}
