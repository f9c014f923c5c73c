plugin: kubernetes
protocol: 6
target: kubernetes
provider: {config_path: "{{kubeconfig}}"}
cases:
  - type: kubernetes_config_map_v1
    name: plain
    generated: &server [metadata.uid, metadata.resource_version]
    probe: {kubectl: [get, configmap, plain, --ignore-not-found, "-ojsonpath={.data}"]}
    steps:
      - do: create
        set: {metadata: {name: plain, labels: {example.test/snake_key: a}}, data: {camelKey: a}}
      - {do: no-op}
      - {do: update, set: {data: {camelKey: null, b.txt: b}}}
      - {do: update, drift: {kubectl: [patch, configmap, plain, -p, '{"data":{"b.txt":"c"}}']}}
      - {do: no-op, import: default/plain}
      - {do: create, drift: {kubectl: [delete, configmap, plain]}}
  - type: kubernetes_config_map_v1
    name: named_by_server
    generated: [id, metadata.name, metadata.uid, metadata.resource_version]
    steps:
      - {do: create, set: {metadata: {generate_name: a-}}}
      - {do: no-op}
      - {do: update, set: {data: {a: b}}}
      - {do: replace, set: {metadata: {generate_name: b-}}}
  - type: kubernetes_config_map_v1
    name: seeded_keys
    generated: *server
    initial: {data: {seed: first}, metadata: {labels: {owner: first}}}
    ignore_changes: ['data["seed"]', "metadata[0].labels"]
    probe: {kubectl: [get, configmap, seeded, --ignore-not-found, "-ojsonpath={.data}{.metadata.labels}"]}
    steps:
      - {do: create, set: {metadata: {name: seeded}, data: {ours: a}}}
      - {do: no-op, drift: {kubectl: [patch, configmap, seeded, -p, '{"data":{"seed":"second"}}']}}
      - {do: update, drift: {kubectl: [label, configmap, seeded, owner-, other=b]}, set: {data: {ours: b}}}
      - {do: no-op, drift: {kubectl: [patch, configmap, seeded, -p, '{"data":{"seed":null}}']}}
      - {do: update, set: {data: {ours: c}}}
      - {do: no-op, remove: true, drift: {kubectl: [delete, configmap, seeded]}}
  - type: kubernetes_secret_v1
    name: plain
    generated: *server
    steps:
      - {do: create, set: {metadata: {name: plain}, data: {user_name: a}}}
      - {do: no-op}
      - {do: update, set: {data: {password: b}}}
      - {do: update, import: default/plain}
      - {do: replace, set: {type: example.test/other}}
  - type: kubernetes_secret_v1
    name: write_only
    generated: *server
    probe: {kubectl: [get, secret, write-only, --ignore-not-found, "-ojsonpath={.data}"]}
    steps:
      - {do: create, set: {metadata: {name: write-only}, data_wo: {a: one}, data_wo_revision: 1}}
      - {do: no-op, set: {data_wo: {a: two}}}
      - {do: update, set: {data_wo_revision: 2}}
  - type: kubernetes_role_v1
    name: sets_in_a_list
    generated: *server
    steps:
      - do: create
        set:
          metadata: {name: reader}
          rule: [{api_groups: [""], resources: [pods, secrets], verbs: [list, get]}]
      - {do: no-op, set: {rule: [{api_groups: [""], resources: [secrets, pods], verbs: [get, list]}]}}
      - do: update
        set:
          rule:
            - {api_groups: [apps], resources: [deployments], verbs: [watch]}
            - {api_groups: [""], resources: [pods], verbs: [get]}
      - {do: no-op, import: default/reader}
      - {do: replace, set: {metadata: {name: watcher}}}
  - type: kubernetes_service_v1
    name: computed_in_blocks
    generated: [metadata.uid, metadata.resource_version, spec.cluster_ip, spec.cluster_ips]
    steps:
      - {do: create, set: {metadata: {name: web}, spec: {selector: {app: web}, port: [{port: 80}]}}}
      - {do: no-op}
      - {do: update, set: {spec: {port: [{name: a, port: 80}, {name: b, port: 81, target_port: "8081"}]}}}
      - {do: replace, set: {spec: {cluster_ip: None}}}
  - type: kubernetes_deployment_v1
    name: deep
    generated: *server
    initial: {spec: {replicas: "2"}}
    ignore_changes: ["spec[0].replicas"]
    probe: {kubectl: [get, deployment, deep, --ignore-not-found, "-ojsonpath={.spec}"]}
    steps:
      - do: create
        set:
          metadata: {name: deep}
          wait_for_rollout: false
          spec:
            selector: {match_labels: {app: deep}}
            template:
              metadata: {labels: {app: deep}}
              spec:
                container:
                  - name: main
                    image: example.test/app:1
                    env: [{name: POD, value_from: {field_ref: {field_path: metadata.name}}}]
                    resources: {limits: {cpu: "0.5"}}
                affinity:
                  node_affinity:
                    required_during_scheduling_ignored_during_execution:
                      node_selector_term:
                        - match_expressions: [{key: zone, operator: In, values: [b, a]}]
      - {do: no-op}
      - {do: no-op, drift: {kubectl: [scale, deployment, deep, --replicas=5]}}
      - {do: update, set: {spec: {template: {spec: {container: [{name: main, image: "example.test/app:2"}]}}}}}
      - {do: update, drift: {kubectl: [set, image, deployment/deep, "main=example.test/app:3"]}}
      - {do: replace, set: {spec: {selector: {match_labels: {tier: web}}, template: {metadata: {labels: {tier: web}}}}}}
  # With no nodes a rollout never ends, so the wait for it runs into its timeout.
  - type: kubernetes_deployment_v1
    name: stuck
    generated: *server
    steps:
      - do: create
        # The plugin's words depend on what the timeout interrupts.
        fails: ""
        taints: true
        set:
          metadata: {name: stuck}
          timeouts: {create: 6s}
          spec:
            selector: {match_labels: {app: stuck}}
            template:
              metadata: {labels: {app: stuck}}
              spec: {container: [{name: main, image: "example.test/app:1"}]}
      - {do: replace, set: {wait_for_rollout: false, timeouts: null}}
      - {do: no-op}
  - type: kubernetes_manifest
    name: dynamic
    probe: {kubectl: [get, configmap, dynamic, --ignore-not-found, "-ojsonpath={.data}"]}
    steps:
      - do: create
        set:
          field_manager: {force_conflicts: true}
          manifest:
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: dynamic, namespace: default}
            data: {snake_key: a}
      - {do: no-op}
      - {do: update, set: {manifest: {data: {snake_key: b}}}}
      - {do: update, drift: {kubectl: [patch, configmap, dynamic, -p, '{"data":{"snake_key":"c"}}']}}
      - {do: update, import: "apiVersion=v1,kind=ConfigMap,namespace=default,name=dynamic"}
      - {do: replace, set: {manifest: {metadata: {namespace: kube-public}}}}
  - type: kubernetes_manifest
    name: tuples_and_numbers
    steps:
      - do: create
        set:
          manifest:
            apiVersion: networking.k8s.io/v1
            kind: NetworkPolicy
            metadata: {name: policy, namespace: default}
            spec:
              podSelector: {matchLabels: {app: web}}
              ingress: [{ports: [{port: 80}, {port: dns, protocol: UDP}]}]
      - {do: no-op}
      - {do: update, set: {manifest: {spec: {ingress: [{ports: [{port: 80, endPort: 90}]}]}}}}
