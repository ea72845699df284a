{{- if .Values.prometheusRule.file }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "weir.name" . }}
  labels:
    {{- merge (dict) .Values.prometheusRule.labels (include "weir.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- .Values.prometheusRule.file | trim | nindent 2 }}
{{- end }}
