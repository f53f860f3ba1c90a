{{- $name := include "waldex.name" . -}}
# A file that no member could start on fails the release before anything has changed.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-check
  labels: {{- include "waldex.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  waldex.yaml: {{ include "waldex.config" . | toJson }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-check
  labels: {{- include "waldex.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    {{- include "waldex.jobAnnotations" . | nindent 4 }}
spec:
  backoffLimit: 0
  template:
    {{- include "waldex.jobPod" . | nindent 4 }}
      containers:
        - name: check
          {{- include "waldex.jobContainer" . | nindent 10 }}
          args: [check, --offline]
          volumeMounts:
            - {name: config, mountPath: /etc/waldex, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}-check}
