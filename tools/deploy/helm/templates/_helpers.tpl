{{- define "weir.name" -}}
{{- ternary .Release.Name (printf "weir-%s" .Release.Name) (hasPrefix "weir" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "weir.selector" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "weir.labels" -}}
{{ include "weir.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Probes and scrapes come from outside the pod, so the chart decides where Weir listens. */}}
{{- define "weir.config" -}}
{{- $config := required "config is empty: give the pipeline with --set-file config=FILE" .Values.config | default "" -}}
{{- if regexMatch `(?m)^\s*(\[\s*http\s*\]|http\s*[.=])` $config -}}
{{- fail "config sets [http]: remove it, and use the values http.address and http.port" -}}
{{- end -}}
{{ $config | trimPrefix "\ufeff" | replace "\r\n" "\n" | trim }}

[http]
listen = "{{ .Values.http.address }}:{{ int .Values.http.port }}"
{{- end -}}
