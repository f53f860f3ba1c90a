{{- $name := include "waldex.name" . -}}
{{- $running := lookup "apps/v1" "StatefulSet" .Release.Namespace $name | dig "spec" "replicas" 0 | int -}}
{{- if gt $running (int .Values.members) -}}
{{- fail (printf "%d members run, and one alone would have no quorum; docs/kubernetes.md says how to remove the others first" $running) -}}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "waldex.memberLabels" . | nindent 4 }}
spec:
  replicas: {{ .Values.members }}
  serviceName: {{ $name }}-members
  # No member is ready until the others run.
  podManagementPolicy: Parallel
  minReadySeconds: {{ .Values.minReadySeconds }}
  selector:
    matchLabels: {{- include "waldex.memberLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "waldex.memberLabels" . | nindent 8 }}
        waldex/revision: {{ include "waldex.revision" . | quote }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec: {{- include "waldex.member" . | nindent 6 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.storage.size }}}
{{- if gt (int .Values.members) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "waldex.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "waldex.memberLabels" . | nindent 6 }}
{{- end }}
