plugin: tls
protocol: 5
target: keys
provider: {}
cases:
  - type: tls_private_key
    name: plain
    generated:
      [id, private_key_openssh, private_key_pem, private_key_pem_pkcs8, public_key_openssh,
       public_key_pem, public_key_fingerprint_md5, public_key_fingerprint_sha256]
    steps:
      - {do: create, set: {algorithm: ECDSA, ecdsa_curve: P256}}
      - {do: no-op}
      - {do: replace, set: {algorithm: ED25519, ecdsa_curve: null}}
      - {do: no-op}
  - type: tls_cert_request
    name: plain
    generated: [id, cert_request_pem]
    steps:
      - do: create
        set:
          private_key_pem: "{{key}}"
          dns_names: [a.example.test]
          subject: [{common_name: a, street_address: [one, two]}]
      - {do: no-op}
      - {do: replace, set: {subject: [{common_name: b}]}}
      - {do: replace, set: {private_key_pem: "{{authority_key}}"}}
      - {do: replace, set: {subject: null}}
  - type: tls_self_signed_cert
    name: plain
    generated: [id, cert_pem, validity_start_time, validity_end_time]
    steps:
      - do: create
        set:
          private_key_pem: "{{key}}"
          validity_period_hours: 24
          allowed_uses: [server_auth]
          subject: [{common_name: a}]
      - {do: no-op}
      - {do: update, set: {early_renewal_hours: 2}}
      - {do: replace, set: {allowed_uses: [server_auth, client_auth]}}
  - type: tls_self_signed_cert
    name: due_for_renewal
    generated: [id, cert_pem, validity_start_time, validity_end_time]
    steps:
      - do: create
        set:
          private_key_pem: "{{key}}"
          validity_period_hours: 1
          early_renewal_hours: 2
          allowed_uses: []
      # No input explains this one.
      - {do: replace}
  - type: tls_locally_signed_cert
    name: plain
    generated: [id, cert_pem, validity_start_time, validity_end_time]
    steps:
      - do: create
        set:
          cert_request_pem: "{{request}}"
          ca_private_key_pem: "{{authority_key}}"
          ca_cert_pem: "{{authority}}"
          validity_period_hours: 24
          allowed_uses: [client_auth]
      - {do: no-op}
      - {do: update, set: {early_renewal_hours: 1}}
      - {do: replace, set: {validity_period_hours: 48}}
  - type: tls_public_key
    name: plain
    steps:
      - {do: read, set: {private_key_pem: "{{key}}"}}
      - {do: read, set: {private_key_pem: "{{authority_key}}"}}
  - type: tls_certificate
    name: plain
    steps:
      - {do: read, set: {content: "{{authority}}"}}
