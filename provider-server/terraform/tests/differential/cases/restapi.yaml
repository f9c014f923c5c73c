plugin: restapi
protocol: 6
target: mock
provider: {uri: "{{url}}", write_returns_object: true, headers: {X-Token: t}}
setup:
  - http: {method: POST, path: /given, body: '{"id": "g", "name": "found"}'}
cases:
  - type: restapi_object
    name: plain
    probe: {http: {method: GET, path: /things}}
    steps:
      - {do: create, set: {path: /things, data: '{"id":"a","size":1}'}}
      - {do: no-op}
      - {do: update, set: {data: '{"id":"a","size":2}'}}
      - {do: update, drift: {http: {method: PUT, path: /things/a, body: '{"id":"a","size":9}'}}}
      - {do: update, import: /things/a}
      - {do: update, set: {force_new: [size]}}
      - {do: replace, set: {data: '{"id":"a","size":3}'}}
  - type: restapi_object
    name: searched
    probe: {http: {method: GET, path: /people}}
    steps:
      - do: create
        set:
          path: /people
          data: '{"id":"b","name":"bo"}'
          read_search: {search_key: name, search_value: bo}
      - {do: no-op}
      - {do: update, set: {read_search: {search_key: id, search_value: b}}}
      - {do: update, set: {read_search: null}}
  - type: restapi_object
    name: read
    steps:
      - {do: read, set: {path: /given, search_key: name, search_value: found}}
