plugin: http
protocol: 5
target: mock
provider: {}
cases:
  - type: http
    name: echo
    steps:
      - {do: read, set: {url: "{{url}}/echo"}}
      - do: read
        set:
          method: POST
          request_body: '{"a": 1}'
          request_headers: {X-Token: t}
          retry: {attempts: 1, min_delay_ms: 1}
  - type: http
    name: missing
    steps:
      - {do: read, set: {url: "{{url}}/things/none"}}
