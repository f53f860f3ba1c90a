{{- define "waldex.name" -}}
{{- $name := ternary .Release.Name (printf "%s-waldex" .Release.Name) (contains "waldex" .Release.Name) -}}
{{- if gt (len $name) 52 -}}
{{- fail (printf "%s is too long a name for a StatefulSet, which may have 52 characters; choose a shorter name for the release" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* The members, which are named after their pods, with spaces between. */}}
{{- define "waldex.members" -}}
{{- $names := list -}}
{{- range until (int .Values.members) -}}
{{- $names = append $names (printf "%s-%d" (include "waldex.name" $) .) -}}
{{- end -}}
{{- join " " $names -}}
{{- end -}}

{{- define "waldex.labels" -}}
app.kubernetes.io/name: waldex
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "waldex.memberLabels" -}}
{{ include "waldex.labels" . }}
app.kubernetes.io/component: member
{{- end -}}
