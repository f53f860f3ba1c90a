{{- /* The user's text comes first and as it is, so that errors have the lines of their file. */ -}}
{{- define "waldex.config" -}}
{{- if regexMatch `(?m)^cluster:` .Values.config -}}
{{- fail "take `cluster` out of the config: the chart writes that section" -}}
{{- end -}}
{{ required "give the chart your waldex.yaml: --set-file config=waldex.yaml" .Values.config | trimSuffix "\n" }}
cluster:
  tls: /etc/waldex-certs
  members:
    {{- range include "waldex.members" . | splitList " " }}
    {{ . }}: "{{ . }}.{{ include "waldex.name" $ }}-members:7300"
    {{- end }}
{{ end -}}

apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "waldex.name" . }}
  labels: {{- include "waldex.labels" . | nindent 4 }}
data:
  waldex.yaml: {{ include "waldex.config" . | toJson }}
