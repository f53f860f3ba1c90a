{{/* A job that has failed stays until the next one, and Helm prints its log. */}}
{{- define "waldex.jobAnnotations" -}}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
helm.sh/hook-output-log-policy: hook-failed
{{- end -}}

{{/* A job's pod template, up to its containers. */}}
{{- define "waldex.jobPod" -}}
metadata:
  labels:
    {{- include "waldex.labels" . | nindent 4 }}
    app.kubernetes.io/component: job
spec:
  restartPolicy: Never
  {{- include "waldex.pod" . | nindent 2 }}
{{- end -}}

{{- define "waldex.jobContainer" -}}
{{ include "waldex.container" . }}
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}
{{- end -}}

{{- define "waldex.operatorVolume" -}}
name: operator
secret:
  secretName: {{ .Values.tls.operatorSecret | default (printf "%s-operator-tls" (include "waldex.name" .)) | quote }}
  defaultMode: 0440
{{- end -}}
