plugin: random
protocol: 5
target: none
provider: {}
cases:
  - type: random_string
    name: plain
    generated: [id, result]
    steps:
      - {do: create, set: {length: 16}}
      - {do: no-op}
      - {do: no-op, set: {upper: true}}
      - {do: no-op, import: "{{result}}"}
      - {do: replace, set: {special: false, keepers: {snake_key: a, camelKey: b}}}
      - {do: replace, set: {keepers: {snake_key: c}}}
  - type: random_password
    name: plain
    generated: [result, bcrypt_hash]
    steps:
      - {do: create, set: {length: 20}}
      - {do: no-op}
      - {do: replace, set: {length: 24}}
      - {do: no-op, import: "{{result}}"}
      - {do: replace, set: {min_numeric: 3, override_special: "#!"}}
  - type: random_password
    name: upgraded
    generated: [result, bcrypt_hash]
    steps:
      - {do: create, set: {length: 8}}
      - do: no-op
        stored:
          schema_version: 0
          attributes:
            {id: none, length: 8, result: Abcdef1!, lower: true, upper: true, number: true, special: true,
             min_lower: 0, min_upper: 0, min_numeric: 0, min_special: 0, since_removed: a}
      - {do: no-op}
  - type: random_id
    name: plain
    generated: [id, b64_std, b64_url, dec, hex]
    steps:
      # Standard and URL-safe base64 are equal only by chance, unless one of them is padded.
      - {do: create, set: {byte_length: 8}}
      - {do: no-op}
      - {do: no-op, import: "{{id}}"}
      - {do: replace, set: {byte_length: 10, prefix: app-}}
  - type: random_bytes
    name: plain
    generated: [base64, hex]
    steps:
      - {do: create, set: {length: 16}}
      - {do: no-op}
      - {do: no-op, import: "{{base64}}"}
      - {do: replace, set: {length: 32}}
  - type: random_integer
    name: seeded
    steps:
      # Past 2^53, where a float would round.
      - {do: create, set: {min: 9007199254740993, max: 9007199254741993, seed: one}}
      - {do: no-op}
      - {do: no-op, import: "{{id}},9007199254740993,9007199254741993,one"}
      - {do: replace, set: {min: -5, max: 5}}
  - type: random_pet
    name: plain
    generated: [id]
    steps:
      - {do: create, set: {length: 4}}
      - {do: no-op}
      - {do: replace, set: {prefix: my, separator: _}}
      - {do: replace, set: {separator: null}}
  - type: random_shuffle
    name: seeded
    steps:
      - {do: create, set: {input: [a, b, c, d, a], seed: one}}
      - {do: no-op}
      - {do: replace, set: {input: [b, a, c, d, a], result_count: 2}}
      - {do: replace, set: {input: [], result_count: null}}
      - {do: no-op}
  - type: random_uuid
    name: plain
    generated: [id, result]
    steps: &uuid
      - {do: create}
      - {do: no-op}
      - {do: no-op, import: "{{id}}"}
      # An empty map is not null, and needs no new value.
      - {do: update, set: {keepers: {}}}
      - {do: replace, set: {keepers: {a: b}}}
  - {type: random_uuid4, name: plain, generated: [id, result], steps: *uuid}
  - {type: random_uuid7, name: plain, generated: [id, result], steps: *uuid}
