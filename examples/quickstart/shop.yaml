# A database, and a user who can log in and make tables in one schema of it.
# The order here does not matter: an object is created after those that it refers to, and deleted before them.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: postgresql.windlass.io/v1
kind: Database
metadata:
  name: shop
  namespace: shop
spec:
  forProvider: {}
---
# No password is given, so one is generated.
apiVersion: postgresql.windlass.io/v1
kind: User
metadata:
  name: app
  namespace: shop
spec:
  forProvider:
    connectionLimit: 20
  writeConnectionSecretToRef:
    name: app-db # gets host, port, username and password
---
# PostgreSQL looks first in the schema that has the user's name, so app's tables go here.
apiVersion: postgresql.windlass.io/v1
kind: Schema
metadata:
  name: app
  namespace: shop
spec:
  valuesFrom:
    - {to: database, resourceRef: {kind: Database, name: shop, fieldPath: status.externalName}}
---
apiVersion: postgresql.windlass.io/v1
kind: Extension
metadata:
  name: citext
  namespace: shop
spec:
  valuesFrom:
    - {to: database, resourceRef: {kind: Database, name: shop, fieldPath: status.externalName}}
---
apiVersion: postgresql.windlass.io/v1
kind: Grant
metadata:
  name: app-database
  namespace: shop
spec:
  forProvider:
    role: app
    database: shop
    objectType: database
    privileges: [CONNECT, TEMPORARY]
  dependsOn: [{kind: User, name: app}, {kind: Database, name: shop}]
---
apiVersion: postgresql.windlass.io/v1
kind: Grant
metadata:
  name: app-schema
  namespace: shop
spec:
  forProvider:
    role: app
    database: shop
    objectType: schema
    schema: app
    privileges: [USAGE, CREATE]
  dependsOn: [{kind: User, name: app}, {kind: Schema, name: app}]
