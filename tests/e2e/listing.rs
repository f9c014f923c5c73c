//! `windlass import --endpoint`, on resources that were made by hand.

use std::fs;

use serde_json::{Value, json};
use windlass_devkit::{Authority, Port, Postgres};

use crate::support::{MARKER, Namespace, Object, Sandbox, World, tests, windlass};

tests![
    sandbox_resources_are_adopted_or_observed_with_no_change,
    a_postgresql_server_is_adopted_with_no_change_and_its_passwords_kept,
    every_page_is_read_over_mutual_tls,
];

struct Imported {
    is_whole: bool,
    manifests: Vec<Value>,
    notes: String,
}

async fn import(world: &World, endpoint: &str, arguments: &[&str]) -> Imported {
    let mut import = tokio::process::Command::from(windlass());
    import
        .args(["import", "--endpoint", endpoint])
        .args(arguments);
    import.env("KUBECONFIG", world.control_plane.kubeconfig());
    let output = import.output().await.unwrap();
    let [text, notes] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        !text.contains(MARKER) && !notes.contains(MARKER),
        "{text}{notes}"
    );
    Imported {
        is_whole: output.status.success(),
        manifests: serde_saphyr::from_multiple(&text).unwrap(),
        notes,
    }
}

impl Imported {
    async fn become_ready(&self, world: &World) -> Vec<Object> {
        assert!(
            self.is_whole && !self.notes.contains("warning"),
            "{}",
            self.notes
        );
        let mut objects = Vec::new();
        for manifest in &self.manifests {
            objects.push(Object::apply(&world.client, manifest).await);
        }
        for object in &objects {
            object.ready().await;
            object.condition("Synced=True/ReconcileSuccess").await;
        }
        objects
    }

    fn resources(&self) -> Vec<String> {
        let line = |manifest: &Value| {
            let [kind, name] = [&manifest["kind"], &manifest["spec"]["externalName"]];
            format!("{} {}", kind.as_str().unwrap(), name.as_str().unwrap())
        };
        self.manifests.iter().map(line).collect()
    }

    fn assert_refused(&self, says: &str) {
        assert!(!self.is_whole && self.manifests.is_empty());
        assert!(self.notes.contains(says), "{}", self.notes);
    }
}

async fn sandbox_resources_are_adopted_or_observed_with_no_change(world: &World) {
    let kinds = ["Bucket", "Server", "Ticket"];
    let sandbox = Sandbox::start(world, &kinds).await;
    let fields = json!({"size": 3, "zone": "no", "labels": {"on": "0123"}, "password": MARKER});
    let files = kinds.map(|kind| ["Old_one", "old.one"].map(|name| sandbox.file(kind, name)));
    for file in files.as_flattened() {
        fs::write(file, fields.to_string()).unwrap();
    }
    let provider = (sandbox.namespace).cluster_object("windlass.io/v1", "Provider", &sandbox.group);
    let provider = provider.get().await;
    let endpoint = provider["spec"]["endpoint"].as_str().unwrap();
    let here = ["-n", &sandbox.namespace.name];

    let options = [
        &here[..],
        &["--observe-only", "--kind", "buckets", "--prefix", "seen"],
    ]
    .concat();
    let observed = import(world, endpoint, &options).await;
    assert_eq!(observed.resources(), ["Bucket Old_one", "Bucket old.one"]);
    for object in observed.become_ready(world).await {
        assert!(object.name.starts_with("seen-old-one-"), "{}", object.name);
        object.delete().await;
        object.gone().await;
    }
    let adopted = import(world, endpoint, &here).await;
    assert_eq!(adopted.become_ready(world).await.len(), 6);
    for file in files.as_flattened() {
        assert_eq!(fs::read_to_string(file).unwrap(), fields.to_string());
    }
    let tap = &sandbox.tap;
    assert_eq!(
        tap.create.count() + tap.update.count() + tap.delete.count(),
        0
    );

    (import(world, endpoint, &["--kind", "Cat"]).await).assert_refused("include Bucket, Server");
    (import(world, endpoint, &["--from-config", "a"]).await).assert_refused("takes no config");
}

/// Every row that an adoption could touch, with the transaction that last wrote it.
async fn catalogs(server: &Postgres) -> String {
    let tables = [
        "authid",
        "auth_members",
        "database",
        "namespace",
        "extension",
    ];
    let sql = tables.map(|table| format!("SELECT xmin::text || t::text FROM pg_{table} t"));
    let sql = sql.join(" UNION ") + " ORDER BY 1";
    server.psql(server.superuser(), "shop", &sql).await.unwrap()
}

async fn configure(namespace: &Namespace, fields: &Value, password: &str) {
    namespace
        .put_secret("admin", &[("password", password)])
        .await;
    let entry = json!({"to": "password", "secretKeyRef": {"name": "admin", "key": "password"}});
    let spec = json!({"forProvider": fields, "valuesFrom": [entry]});
    let config = namespace.apply("postgresql.windlass.io/v1", "ProviderConfig", "old", spec);
    config.await.ready().await;
}

async fn a_postgresql_server_is_adopted_with_no_change_and_its_passwords_kept(world: &World) {
    world.postgresql_provider().await;
    let dir = world.scratch();
    let server = Postgres::start(&dir).await.unwrap();
    let roles = format!(
        "CREATE ROLE team; CREATE ROLE rds_iam; CREATE ROLE standby REPLICATION;
         CREATE ROLE \"Shop App\" LOGIN PASSWORD '{MARKER}' CONNECTION LIMIT 5 IN ROLE team
             VALID UNTIL '2040-01-02 03:04:05.678+02'"
    );
    for (database, sql) in [
        ("postgres", &*roles),
        ("postgres", "CREATE DATABASE shop OWNER team"),
        ("postgres", "CREATE DATABASE blank IS_TEMPLATE true"),
        (
            "shop",
            "CREATE SCHEMA \"a/b\" AUTHORIZATION team; CREATE EXTENSION citext",
        ),
    ] {
        server
            .psql(server.superuser(), database, sql)
            .await
            .unwrap();
    }
    let (admin, namespace) = (server.admin(), world.namespace().await);
    let mut fields = json!({
        "host": Postgres::HOST, "port": server.port(), "username": admin.username,
        "sslMode": "verify-full", "sslRootCert": server.ca_pem(),
    });
    configure(&namespace, &fields, &admin.password).await;
    let before = catalogs(&server).await;

    let endpoint = format!("unix://{}", world.postgresql_socket().display());
    let adopted = import(
        world,
        &endpoint,
        &["-n", &namespace.name, "--from-config", "old"],
    )
    .await;
    let expected = [
        "Database shop",
        "Extension shop/citext",
        "Schema shop/a%2Fb",
        "User Shop App",
        "User team",
    ];
    assert_eq!(adopted.resources(), expected, "{}", adopted.notes);
    assert!(adopted.notes.contains("skipped Grant"), "{}", adopted.notes);
    adopted.become_ready(world).await;
    assert_eq!(catalogs(&server).await, before);

    let file = dir.join("config.yaml");
    let with_file = async |text: String| {
        fs::write(&file, text).unwrap();
        import(world, &endpoint, &["--config", file.to_str().unwrap()]).await
    };
    fields["password"] = admin.password.clone().into();
    assert_eq!(
        with_file(serde_saphyr::to_string(&fields).unwrap())
            .await
            .resources(),
        expected
    );
    fields["password"] = MARKER.into();
    with_file(fields.to_string())
        .await
        .assert_refused("cannot list Database");
    with_file(format!("password: [{MARKER}"))
        .await
        .assert_refused("expected one JSON or YAML object");
    import(world, &endpoint, &[])
        .await
        .assert_refused("needs a config");
    (import(world, &endpoint, &["--from-config", "absent"]).await).assert_refused("does not exist");
    server.stop().await;
    Postgres::remove_data(&dir).unwrap();
}

async fn every_page_is_read_over_mutual_tls(world: &World) {
    let (dir, port) = (world.scratch(), Port::reserve().unwrap());
    let authority = Authority::new("ours").unwrap();
    let ca = dir.join("ca.crt");
    fs::write(&ca, authority.certificate_pem()).unwrap();
    let (certificate, key) = authority.server().unwrap().write(&dir, "server").unwrap();
    let mut serve = windlass();
    serve.args(["serve", "sandbox", "--listen", &port.address().to_string()]);
    for (flag, path) in [
        ("--dir", &dir),
        ("--tls-cert", &certificate),
        ("--tls-key", &key),
        ("--tls-client-ca", &ca),
    ] {
        serve.arg(flag).arg(path);
    }
    let process = world.spawn("listing", serve);
    let listens = async || Ok(tokio::net::TcpStream::connect(port.address()).await?);
    process.wait_until(listens).await.unwrap();
    for n in 0..1001 {
        fs::write(dir.join(format!("bucket/b{n}.json")), "{}").unwrap();
    }

    let endpoint = format!("https://{}", port.address());
    let (certificate, key) = authority
        .client("user")
        .unwrap()
        .write(&dir, "client")
        .unwrap();
    let [ca, certificate, key, out] =
        [ca, certificate, key, dir.join("out")].map(|path| path.display().to_string());
    let flags = [
        "--tls-ca",
        &ca,
        "--tls-cert",
        &certificate,
        "--tls-key",
        &key,
        "--out",
        &out,
    ];
    let imported = import(world, &endpoint, &flags).await;
    assert!(imported.is_whole, "{}", imported.notes);
    let written = fs::read_to_string(dir.join("out/resources.yaml")).unwrap();
    assert_eq!(written.matches("kind: Bucket").count(), 1001);
    assert!(!dir.join("out/secrets.yaml").exists());
    import(world, &endpoint, &[])
        .await
        .assert_refused("https needs the certificates");
}
