# A key, a certificate for it, a password, and a file that holds the password.
# They come from three unmodified Terraform plugins, and each waits for the Secret that it reads.
#
#   windlass dev examples/terraform

# Terraform's tls_private_key.
apiVersion: tls.tf.windlass.io/v1
kind: PrivateKey
metadata:
  name: app
spec:
  forProvider:
    algorithm: ECDSA
    ecdsaCurve: P256
  writeConnectionSecretToRef:
    name: app-key # gets the sensitive attributes, such as privateKeyPem
---
# tls_self_signed_cert. The certificate is no secret, so it is in status.atProvider.certPem.
apiVersion: tls.tf.windlass.io/v1
kind: SelfSignedCert
metadata:
  name: app
spec:
  forProvider:
    subject:
      - commonName: app.example.test
    dnsNames: [app.example.test]
    validityPeriodHours: 8760
    allowedUses: [digital_signature, server_auth]
  valuesFrom:
    - to: privateKeyPem
      secretKeyRef: {name: app-key, key: privateKeyPem}
---
# random_password.
apiVersion: random.tf.windlass.io/v1
kind: Password
metadata:
  name: app
spec:
  forProvider:
    length: 24
    special: false
  writeConnectionSecretToRef:
    name: app-password
---
# local_sensitive_file. Under `windlass dev`, a relative path is inside its state directory.
apiVersion: local.tf.windlass.io/v1
kind: SensitiveFile
metadata:
  name: app-password
spec:
  forProvider:
    filename: app/password
    filePermission: "0600"
  valuesFrom:
    - to: content
      secretKeyRef: {name: app-password, key: result}
