apiVersion: v1
kind: Service
metadata:
  name: {{ include "weir.name" . }}
  labels:
    {{- include "weir.labels" . | nindent 4 }}
spec:
  # A pod with a paused route is not ready, and that is when its metrics and status are wanted most.
  publishNotReadyAddresses: true
  selector:
    {{- include "weir.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ int .Values.http.port }}
      targetPort: http
