{{- $name := include "waldex.name" . -}}
# The members' names. They must resolve before any member is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-members
  labels: {{- include "waldex.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "waldex.memberLabels" . | nindent 4 }}
  ports:
    - {name: member, port: 7300, targetPort: member}
---
# The members that are ready, for commands and for /v1/wait.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "waldex.labels" . | nindent 4 }}
spec:
  selector: {{- include "waldex.memberLabels" . | nindent 4 }}
  ports:
    - {name: member, port: 7300, targetPort: member}
    - {name: http, port: 7301, targetPort: http}
