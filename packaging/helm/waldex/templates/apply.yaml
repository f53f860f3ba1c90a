{{- if .Values.apply.enabled }}
{{- $name := include "waldex.name" . }}
{{- $revision := include "waldex.revision" . }}
# A StatefulSet restarts its first pod last, so this answers once every member has this revision's image and targets.
# Each revision has a Service of its own, since one whose selector changes keeps its endpoints for a moment.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $revision }}
  labels: {{- include "waldex.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "waldex.memberLabels" . | nindent 4 }}
    waldex/revision: {{ quote $revision }}
    statefulset.kubernetes.io/pod-name: {{ $name }}-0
  ports:
    - {name: member, port: 7300, targetPort: member}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-apply
  labels: {{- include "waldex.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    {{- include "waldex.jobAnnotations" . | nindent 4 }}
spec:
  # Only the wait for the members is repeated. A refused apply could cost a whole rebuild each time.
  backoffLimit: 6
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: FailJob, onExitCodes: {containerName: apply, operator: NotIn, values: [0]}}
  template:
    {{- include "waldex.jobPod" . | nindent 4 }}
      initContainers:
        - name: await-members
          {{- include "waldex.jobContainer" . | nindent 10 }}
          args: [member, list, "--server={{ $name }}-{{ $revision }}:7300", --tls=/etc/waldex-certs]
          volumeMounts:
            - {name: operator, mountPath: /etc/waldex-certs, readOnly: true}
      containers:
        - name: apply
          {{- include "waldex.jobContainer" . | nindent 10 }}
          args: {{ concat (list "apply" "--yes" (printf "--server=%s-members:7300" $name) "--tls=/etc/waldex-certs") .Values.apply.flags | toJson }}
          {{- /* The command fills in the definitions' variables, and must get what the members do. */}}
          env: {{ toJson .Values.env }}
          envFrom: {{ toJson .Values.envFrom }}
          volumeMounts:
            - {name: config, mountPath: /etc/waldex, readOnly: true}
            - {name: operator, mountPath: /etc/waldex-certs, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - {{ include "waldex.operatorVolume" . | indent 10 | trim }}
{{- end }}
