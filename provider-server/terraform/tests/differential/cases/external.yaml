plugin: external
protocol: 5
target: none
provider: {}
cases:
  - type: external
    name: echo
    steps:
      - {do: read, set: {program: [cat], query: {snake_key: a, camelKey: "ü \"b\""}}}
      - {do: read, set: {query: null}}
