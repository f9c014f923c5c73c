plugin: time
protocol: 5
target: none
provider: {}
cases:
  - type: time_static
    name: given
    steps:
      - {do: create, set: {rfc3339: "2020-02-29T01:02:03Z"}}
      - {do: no-op}
      # An import gives empty triggers, which are not the same as none.
      - {do: replace, import: "{{id}}"}
      - {do: replace, set: {rfc3339: "2021-03-01T00:00:00Z"}}
      - {do: replace, set: {triggers: {a: b}}}
  - type: time_static
    name: now
    clocks: [id, rfc3339, unix, year, month, day, hour, minute, second]
    steps:
      - {do: create}
      - {do: no-op}
      - {do: replace, set: {triggers: {a: b}}}
  - type: time_offset
    name: given
    steps:
      - {do: create, set: {base_rfc3339: "2020-02-29T01:02:03Z", offset_days: 7, triggers: {}}}
      - {do: no-op}
      - {do: update, set: {offset_days: -3, offset_hours: 5}}
      - {do: no-op, import: "{{id}},,,-3,5,,"}
      - {do: replace, set: {triggers: {a: b}}}
  - type: time_offset
    name: seeded
    initial: {base_rfc3339: "2020-02-29T01:02:03Z", offset_hours: 1}
    ignore_changes: [base_rfc3339, offset_hours]
    steps:
      - {do: create, set: {offset_days: 1, triggers: {}}}
      - {do: no-op, import: "2021-01-01T00:00:00Z,,,1,,,"}
      - {do: update, set: {offset_days: 2}}
      - {do: replace, set: {triggers: {a: b}}}
  - type: time_rotating
    name: distant
    steps:
      - {do: create, set: {rfc3339: "2020-01-01T00:00:00Z", rotation_years: 200, triggers: {}}}
      - {do: no-op}
      - {do: update, set: {rotation_years: 300}}
      - {do: update, import: "{{id}},300,0,0,0,0"}
      - {do: replace, set: {triggers: {a: b}}}
  - type: time_rotating
    name: expired
    steps:
      - {do: create, set: {rfc3339: "2020-01-01T00:00:00Z", rotation_days: 1}}
      # The read says that it is gone.
      - {do: create, set: {rotation_days: null, rotation_years: 200}}
      - {do: no-op}
  - type: time_sleep
    name: brief
    clocks: [id]
    steps:
      - {do: create, set: {create_duration: 10ms, triggers: {}}}
      - {do: no-op}
      - {do: update, set: {destroy_duration: 10ms}}
      - {do: no-op, import: "10ms,10ms"}
      - {do: replace, set: {triggers: {a: b}}}
