{{/* What the pods of the members and of the jobs share. */}}
{{- define "waldex.pod" -}}
automountServiceAccountToken: false
{{- /* A Service named waldex-something would otherwise set variables that start with WALDEX_. */}}
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "waldex.container" -}}
{{- $repository := required "set image.repository to where you pushed the image that `make image` writes" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* The spec of a member's pod. */}}
{{- define "waldex.member" -}}
{{- $name := include "waldex.name" . -}}
{{- $selector := dict "matchLabels" (include "waldex.memberLabels" . | fromYaml) -}}
{{- $ownNode := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $selector -}}
{{ include "waldex.pod" . }}
{{- with .Values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
affinity:
  {{- with .Values.nodeAffinity }}
  nodeAffinity: {{ toJson . }}
  {{- end }}
  podAntiAffinity:
    {{- if eq .Values.antiAffinity "required" }}
    requiredDuringSchedulingIgnoredDuringExecution: [{{ toJson $ownNode }}]
    {{- end }}
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 100, podAffinityTerm: {{ toJson $ownNode }}}
      - {weight: 100, podAffinityTerm: {topologyKey: topology.kubernetes.io/zone, labelSelector: {{ toJson $selector }}}}
containers:
  - name: waldex
    {{- include "waldex.container" . | nindent 4 }}
    args: [run]
    env:
      - {name: WALDEX_NODE, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      {{- range .Values.env }}
      - {{ toJson . }}
      {{- end }}
    {{- with .Values.envFrom }}
    envFrom: {{ toJson . }}
    {{- end }}
    ports:
      - {name: member, containerPort: 7300}
      - {name: http, containerPort: 7301}
    {{- /* A lost quorum or a server that is down is no reason for a restart. */}}
    startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 60}
    livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
    readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 3, timeoutSeconds: 3, failureThreshold: 3}
    resources: {{ toJson .Values.resources }}
    volumeMounts:
      - {name: data, mountPath: /var/lib/waldex}
      - {name: config, mountPath: /etc/waldex, readOnly: true}
      - {name: certs, mountPath: /etc/waldex-certs, readOnly: true}
      {{- range .Values.volumeMounts }}
      - {{ toJson . }}
      {{- end }}
volumes:
  - name: config
    configMap: {name: {{ $name }}}
  - name: certs
    projected:
      defaultMode: 0440
      sources:
        {{- range $i, $member := include "waldex.members" . | splitList " " }}
        {{- $files := ternary "tls" $member $.Values.tls.certManager }}
        - secret:
            name: {{ $.Values.tls.membersSecret | default (printf "%s-tls" $member) | quote }}
            items:
              {{- if eq $i 0 }}
              - {key: ca.crt, path: ca.crt}
              {{- end }}
              - {key: {{ $files }}.crt, path: {{ $member }}.crt}
              - {key: {{ $files }}.key, path: {{ $member }}.key}
        {{- end }}
  {{- range .Values.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}

{{/*
A hash that changes when the members must restart: with their pod, and with all of the config but the indexes.
A file that Helm cannot read counts as a whole.
*/}}
{{- define "waldex.revision" -}}
{{- $settings := omit (fromYaml .Values.config) "indexes" -}}
{{- $settings = ternary .Values.config $settings (hasKey $settings "Error") -}}
{{- list $settings (include "waldex.member" .) .Values.podAnnotations .Values.podLabels | toJson | sha256sum | trunc 10 -}}
{{- end -}}
