{{- $name := include "waldex.name" . -}}
# A slot without a reader fills the database's disk, so the release stays unless this has dropped it.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-teardown
  labels: {{- include "waldex.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    {{- include "waldex.jobAnnotations" . | nindent 4 }}
spec:
  backoffLimit: 0
  # A job that still waited for its image after Helm had given up would halt the cluster at some later time.
  activeDeadlineSeconds: 240
  template:
    {{- include "waldex.jobPod" . | nindent 4 }}
      containers:
        - name: teardown
          {{- include "waldex.jobContainer" . | nindent 10 }}
          args: [teardown, --yes, "--server={{ $name }}-members:7300", --tls=/etc/waldex-certs]
          volumeMounts:
            - {name: operator, mountPath: /etc/waldex-certs, readOnly: true}
      volumes:
        - {{ include "waldex.operatorVolume" . | indent 10 | trim }}
