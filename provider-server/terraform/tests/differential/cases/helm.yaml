plugin: helm
protocol: 6
target: kubernetes
provider:
  kubernetes: {config_path: "{{kubeconfig}}"}
  plugins_path: "{{folder}}/helm/plugins"
  registry_config_path: "{{folder}}/helm/registry.json"
  repository_config_path: "{{folder}}/helm/repositories.yaml"
  repository_cache: "{{folder}}/helm/cache"
setup:
  - write: [chart/Chart.yaml, "{apiVersion: v2, name: settings, version: 1.0.0}"]
  - write:
      - chart/templates/map.yaml
      - |
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: {{ .Release.Name }}
          labels: {chart: settings}
        data:
          values: {{ toJson .Values | quote }}
cases:
  - type: helm_release
    name: nested_attributes
    clocks: [metadata.first_deployed, metadata.last_deployed]
    probe: {kubectl: [get, configmaps, -lchart=settings, "-ojsonpath={.items[*].data}"]}
    steps:
      - do: create
        set:
          name: one
          chart: "{{folder}}/chart"
          set: [{name: a, value: "1"}, {name: b, value: "2", type: string}]
          set_sensitive: [{name: token, value: hidden}]
      - {do: no-op}
      - {do: update, set: {set: [{name: b, value: "3"}], set_list: [{name: c, value: [p, q]}]}}
      - {do: update, set: {set_wo: [{name: key, value: unstored}], set_wo_revision: 1}}
      - {do: no-op}
      - {do: create, drift: {kubectl: [delete, "secrets,configmaps", "-lowner=helm"]}}
      - {do: replace, set: {name: two}}
