{{- $name := include "waldex.name" . -}}
{{- $secrets := compact (list .Values.tls.membersSecret .Values.tls.operatorSecret) -}}
{{- if ne (len $secrets) (ternary 0 2 .Values.tls.certManager) -}}
{{- fail "set both tls.membersSecret and tls.operatorSecret, or else tls.certManager=true alone; docs/kubernetes.md shows how to make the Secrets" -}}
{{- end -}}

{{- define "waldex.certificate" -}}
issuerRef: {kind: Issuer, name: {{ include "waldex.name" . }}-ca}
privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
duration: 8760h0m0s
{{- /* Well before waldex warns, at 30 days. */}}
renewBefore: 2160h0m0s
{{- end -}}

{{- if .Values.tls.certManager }}
# Any certificate of the CA may join the cluster, so the release has a CA of its own.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-selfsigned
  labels: {{- include "waldex.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  labels: {{- include "waldex.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: {{ $name }} CA
  secretName: {{ $name }}-ca
  issuerRef: {kind: Issuer, name: {{ $name }}-selfsigned}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  duration: 175200h0m0s
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-ca
  labels: {{- include "waldex.labels" . | nindent 4 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-operator
  labels: {{- include "waldex.labels" . | nindent 4 }}
spec:
  commonName: helm
  subject: {organizationalUnits: [waldex-operator]}
  usages: [digital signature, client auth]
  secretName: {{ $name }}-operator-tls
  {{- include "waldex.certificate" . | nindent 2 }}
{{- range include "waldex.members" . | splitList " " }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ . }}
  labels: {{- include "waldex.labels" $ | nindent 4 }}
spec:
  commonName: {{ . }}
  usages: [digital signature, client auth, server auth]
  secretName: {{ . }}-tls
  {{- include "waldex.certificate" $ | nindent 2 }}
{{- end }}
{{- end }}
