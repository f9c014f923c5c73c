plugin: postgresql
protocol: 5
target: postgres
serial: true
provider:
  host: 127.0.0.1
  port: "{{port}}"
  username: postgres
  password: "{{superuser_password}}"
  sslmode: verify-full
  sslrootcert: "{{ca_path}}"
setup:
  - sql: |
      DROP SCHEMA IF EXISTS given CASCADE;
      DROP FOREIGN DATA WRAPPER IF EXISTS wrapper CASCADE;
      DROP ROLE IF EXISTS ann, bob, team, crew;
      CREATE ROLE ann; CREATE ROLE bob; CREATE ROLE team; CREATE ROLE crew;
      CREATE SCHEMA given;
      CREATE TABLE given.one (); CREATE TABLE given.two ();
      CREATE FOREIGN DATA WRAPPER wrapper;
      CREATE SERVER given FOREIGN DATA WRAPPER wrapper;
cases:
  - type: postgresql_role
    name: plain
    probe:
      sql: SELECT rolname, rolconnlimit, rolcreatedb FROM pg_roles WHERE rolname LIKE 'plain%'
    steps:
      - {do: create, set: {name: plain, roles: [team, crew], search_path: [b, a]}}
      - {do: no-op, set: {roles: [crew, team, crew]}}
      - {do: update, set: {connection_limit: 5, roles: [team], search_path: [a, b]}}
      - {do: update, drift: {sql: ALTER ROLE plain CREATEDB}}
      - {do: no-op, import: plain}
      - {do: create, drift: {sql: DROP ROLE plain}}
      # The id changes in place.
      - {do: update, set: {name: plain_renamed}}
      - {do: no-op}
  - type: postgresql_role
    name: write_only
    probe: {login: [write_only, second]}
    steps:
      - do: create
        set: {name: write_only, login: true, password_wo: first, password_wo_version: "1"}
      - {do: no-op}
      - {do: no-op, set: {password_wo: second}}
      - {do: update, set: {password_wo_version: "2"}}
      - {do: no-op}
  - type: postgresql_role
    name: sensitive
    probe: {login: [sensitive, second]}
    steps:
      - {do: create, set: {name: sensitive, login: true, password: first}}
      - {do: update, set: {password: second}}
  - type: postgresql_role
    name: seeded
    initial: {connection_limit: 3}
    ignore_changes: [connection_limit]
    probe: {sql: "SELECT rolconnlimit FROM pg_roles WHERE rolname = 'seeded'"}
    steps:
      - {do: create, set: {name: seeded}}
      - {do: no-op, drift: {sql: ALTER ROLE seeded CONNECTION LIMIT 40}}
      - {do: update, set: {login: true}}
      - {do: no-op, import: seeded}
      - {do: create, drift: {sql: DROP ROLE seeded}}
  - type: postgresql_role
    name: taken
    steps:
      - {do: create, set: {name: ann}, fails: already exists}
      - {do: create, set: {name: free}}
      - {do: update, set: {roles: [nobody]}, fails: does not exist}
      - {do: update, set: {roles: [crew]}}
  - type: postgresql_role
    name: in_use
    probe: {sql: "SELECT count(*) FROM pg_roles WHERE rolname = 'in_use'"}
    steps:
      - {do: create, set: {name: in_use, skip_reassign_owned: true}}
      - do: delete
        remove: true
        drift: {sql: CREATE SCHEMA held AUTHORIZATION in_use}
        fails: some objects depend on it
      - {do: delete, remove: true, drift: {sql: DROP SCHEMA held}}
  - type: postgresql_role
    name: vanished
    steps:
      - {do: create, set: {name: vanished}}
      - {do: no-op, remove: true, drift: {sql: DROP ROLE vanished}}
  - type: postgresql_database
    name: plain
    probe: {sql: "SELECT datconnlimit, encoding FROM pg_database WHERE datname = 'shop'"}
    steps:
      - {do: create, set: {name: shop}}
      - {do: no-op}
      - {do: update, set: {connection_limit: 10}}
      - {do: update, drift: {sql: ALTER DATABASE shop CONNECTION LIMIT 2}}
      - {do: replace, set: {encoding: LATIN1}}
      - {do: no-op, import: shop}
  - type: postgresql_schema
    name: policies
    probe: {sql: "SELECT nspacl FROM pg_namespace WHERE nspname = 'sales'"}
    steps:
      - {do: create, set: {name: sales, policy: [{role: ann, usage: true}]}}
      - {do: no-op}
      - {do: update, set: {policy: [{role: bob, create: true}, {role: ann, usage: true}]}}
      - {do: no-op, set: {policy: [{role: ann, usage: true}, {role: bob, create: true}]}}
      - {do: update, set: {policy: [{role: bob, usage: true}]}}
      - {do: create, drift: {sql: DROP SCHEMA sales}}
  - type: postgresql_grant
    name: tables
    probe:
      sql: |
        SELECT table_name, privilege_type FROM information_schema.table_privileges
        WHERE grantee = 'ann' ORDER BY 1, 2
    steps:
      - do: create
        set: {database: postgres, schema: given, role: ann, object_type: table, objects: [one], privileges: [SELECT]}
      - {do: no-op}
      - {do: update, set: {privileges: [UPDATE, SELECT]}}
      - {do: update, drift: {sql: REVOKE UPDATE ON given.one FROM ann}}
      - {do: replace, set: {objects: [two]}}
  - type: postgresql_grant_role
    name: plain
    probe: {sql: "SELECT admin_option FROM pg_auth_members WHERE member = 'bob'::regrole"}
    steps:
      - {do: create, set: {role: bob, grant_role: team}}
      - {do: no-op}
      - {do: replace, set: {with_admin_option: true}}
      - {do: create, drift: {sql: REVOKE team FROM bob}}
  - type: postgresql_default_privileges
    name: plain
    probe: {sql: SELECT defaclacl FROM pg_default_acl}
    steps:
      - do: create
        set: {database: postgres, schema: given, owner: postgres, role: bob, object_type: table, privileges: [SELECT]}
      - {do: no-op}
      - {do: update, set: {privileges: [SELECT, INSERT]}}
      - {do: replace, set: {object_type: sequence, privileges: [USAGE]}}
  - type: postgresql_function
    name: plain
    probe: {sql: "SELECT prosrc, proargnames FROM pg_proc WHERE proname = 'plus'"}
    steps:
      - do: create
        set: {name: plus, returns: integer, language: sql, body: SELECT a + 1, arg: [{name: a, type: integer}]}
      - {do: no-op}
      - {do: update, set: {body: SELECT a + 2}}
      - {do: replace, set: {arg: [{name: a, type: integer}, {name: b, type: integer}]}}
  - type: postgresql_server
    name: plain
    probe: {sql: "SELECT srvtype, srvversion FROM pg_foreign_server WHERE srvname = 'far'"}
    steps:
      - {do: create, set: {server_name: far, fdw_name: wrapper, options: {db_name: a}}}
      - {do: no-op}
      - {do: update, set: {server_version: "2", options: {db_name: null, otherName: b}}}
      - {do: update, drift: {sql: "ALTER SERVER far VERSION '3'"}}
      - {do: replace, set: {server_type: other}}
  - type: postgresql_user_mapping
    name: plain
    probe: {sql: "SELECT usename, umoptions FROM pg_user_mappings"}
    steps:
      - {do: create, set: {server_name: given, user_name: ann, options: {user: a}}}
      - {do: no-op}
      - {do: update, set: {options: {user: b}}}
      - {do: replace, set: {user_name: bob}}
  - type: postgresql_tables
    name: read
    steps:
      - {do: read, set: {database: postgres, schemas: [given], like_any_patterns: [one]}}
