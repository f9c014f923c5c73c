plugin: local
protocol: 5
target: folder
provider: {}
setup:
  - write: [given, "read me\n"]
cases:
  - type: local_file
    name: plain
    probe: {read: deep/plain}
    steps:
      - {do: create, set: {filename: "{{folder}}/deep/plain", content: one}}
      - {do: no-op}
      - {do: replace, set: {content: two, file_permission: "0600"}}
      - {do: create, drift: {write: [deep/plain, edited]}}
      - {do: create, drift: {remove: deep/plain}}
      - {do: replace, set: {content: null, source: "{{folder}}/given"}}
  - type: local_file
    name: blocked
    probe: {read: unblocked}
    steps:
      - do: create
        set: {filename: "{{folder}}/given/below", content: one}
        fails: not a directory
      - {do: create, set: {filename: "{{folder}}/unblocked"}}
  - type: local_sensitive_file
    name: plain
    probe: {read: secret}
    steps:
      - {do: create, set: {filename: "{{folder}}/secret", content: one}}
      - {do: no-op}
      - {do: replace, set: {content: null, content_base64: dHdv}}
      - {do: create, drift: {write: [secret, edited]}}
  - type: local_file
    name: read
    steps:
      - {do: read, drift: {write: [changing, one]}, set: {filename: "{{folder}}/changing"}}
      - {do: read, drift: {write: [changing, two]}}
  - type: local_sensitive_file
    name: read
    steps:
      - {do: read, set: {filename: "{{folder}}/given"}}
