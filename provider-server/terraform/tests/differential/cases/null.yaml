plugin: "null"
protocol: 5
target: none
provider: {}
cases:
  - type: null_resource
    name: plain
    generated: [id]
    steps:
      - {do: create}
      - {do: no-op}
      - {do: update, set: {triggers: {}}}
      - {do: replace, set: {triggers: {a.b/c: "ü\n", "": ""}}}
      - {do: no-op}
      - {do: replace, set: {triggers: null}}
  - type: null_resource
    name: seeded
    generated: [id]
    initial: {triggers: {seed: first}}
    ignore_changes: ['triggers["seed"]']
    steps:
      - {do: create, set: {triggers: {a: b}}}
      - {do: no-op}
      - {do: replace, set: {triggers: {a: c}}}
