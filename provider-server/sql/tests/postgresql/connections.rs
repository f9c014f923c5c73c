use futures::future::join_all;
use serde_json::json;
use tonic::Code;
use windlass_devkit::Authority;
use windlass_proto::v1;

use crate::harness::{World, assert_refused, wait_until};

const OUR_SESSIONS: &str =
    "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'windlass'";

#[tokio::test]
async fn each_ssl_mode_checks_what_it_promises() {
    let world = World::start().await;
    let right = json!(world.postgres.ca_pem());
    let wrong = json!(Authority::new("other").unwrap().certificate_pem());
    for (mode, roots, accepted) in [
        ("verify-full", &right, true),
        ("verify-full", &wrong, false),
        ("verify-full", &json!(null), false),
        ("verify-ca", &right, true),
        ("verify-ca", &wrong, false),
        ("require", &json!(null), true),
        ("require", &wrong, false),
        ("disable", &json!(null), true),
    ] {
        let mut config = world.config.clone();
        config["sslMode"] = json!(mode);
        config["sslRootCert"] = roots.clone();
        match world.validate(&config).await {
            Ok(violations) => assert!(accepted && violations.is_empty(), "{mode}"),
            Err(status) => {
                assert!(
                    !accepted && status.message().contains("sslRootCert"),
                    "{status}"
                );
                assert_eq!(status.code(), Code::FailedPrecondition);
            }
        }
    }
}

#[tokio::test]
async fn a_certificate_for_another_host_passes_only_verify_ca() {
    let world = World::start().await;
    let authority = Authority::new("other").unwrap();
    let identity = authority.server_for(&["db.invalid"]).unwrap();
    let home = world.postgres.data_directory().parent().unwrap();
    std::fs::write(home.join("server.crt"), identity.certificate_pem).unwrap();
    std::fs::write(home.join("server.key"), identity.key_pem).unwrap();
    let superuser = world.connect(world.postgres.superuser(), "postgres").await;
    superuser
        .batch_execute("SELECT pg_reload_conf()")
        .await
        .unwrap();

    let mut config = world.config.clone();
    config["sslRootCert"] = json!(authority.certificate_pem());
    config["sslMode"] = json!("verify-ca");
    wait_until(async || world.validate(&config).await.is_ok()).await;
    config["sslMode"] = json!("verify-full");
    let status = world.validate(&config).await.unwrap_err();
    assert!(status.message().contains("not valid for name"), "{status}");
}

#[tokio::test]
async fn a_server_without_tls_is_never_used_in_plain_text() {
    let world = World::start().await;
    // The real server always offers TLS, so this listener refuses it instead.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = world.config.clone();
    config["port"] = json!(listener.local_addr().unwrap().port());
    config["sslMode"] = json!("require");
    let refuse_tls = async {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.read_exact(&mut [0; 8]).await.unwrap();
        socket.write_all(b"N").await.unwrap();
        socket.read_to_end(&mut Vec::new()).await.unwrap()
    };
    let (sent_afterwards, answer) = tokio::join!(refuse_tls, world.validate(&config));
    assert_eq!(sent_afterwards, 0);
    assert!(
        answer
            .unwrap_err()
            .message()
            .contains("does not support TLS")
    );
}

#[tokio::test]
async fn a_faulty_config_names_its_field_and_never_blames_the_inputs() {
    let world = World::start().await;
    let socket_directory = world.postgres.data_directory().to_str().unwrap();
    for (field, value, code, text) in [
        ("host", "127.0.0.1\n", Code::FailedPrecondition, "newline"),
        ("host", socket_directory, Code::FailedPrecondition, "socket"),
        ("username", "admin\n", Code::FailedPrecondition, "newline"),
        ("serverId", "a\n", Code::FailedPrecondition, "newline"),
        ("password", "wrong", Code::Unauthenticated, "password"),
        ("password", "wrong\n", Code::Unauthenticated, "newline"),
        (
            "database",
            "none",
            Code::FailedPrecondition,
            "does not exist",
        ),
        ("sslRootCert", "ca.crt", Code::FailedPrecondition, "PEM"),
        ("sslMode", "prefer", Code::FailedPrecondition, "verify-full"),
    ] {
        let mut object = world.object("Database", "shop", json!({}));
        // This leaves a pooled connection, which the changed config must not get.
        object.observe().await.unwrap();
        object.config[field] = json!(value);
        let status = object.observe().await.unwrap_err();
        assert_eq!(status.code(), code, "{status}");
        assert!(status.message().contains(field), "{status}");
        assert!(status.message().contains(text), "{status}");
        assert!(object.create().await.unwrap_err().no_effect);
    }
}

#[tokio::test]
async fn a_stopped_server_is_an_error_and_keeps_its_scope() {
    let mut world = World::start().await;
    let mut database = world.ready("Database", "shop", json!({})).await;
    let scope = database.observe().await.unwrap().scope;

    world.postgres.stop().await;
    assert_eq!(
        database.observe().await.unwrap_err().code(),
        Code::Unavailable
    );
    assert_refused(
        database.try_delete(false).await,
        v1::Code::Unavailable,
        "cannot sign in",
    );
    world.postgres.start_again().await.unwrap();
    assert_eq!(database.observe().await.unwrap().scope, scope);

    let end_sessions = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
        WHERE application_name = 'windlass'";
    world.sql("postgres", end_sessions).await;
    database.delete().await;

    world.use_superuser();
    let other = world.object("Schema", "s", json!({"database": "none"}));
    assert_eq!(other.observe().await.unwrap().scope, scope);
}

#[tokio::test]
async fn one_system_identifier_at_two_addresses_is_two_servers_unless_the_config_says_otherwise() {
    let world = World::start().await;
    let scope = async |host: &str, server_id: Option<&str>| {
        let mut object = world.object("Database", "shop", json!({}));
        object.config["host"] = json!(host);
        object.config["serverId"] = json!(server_id);
        object.observe().await.unwrap().scope
    };
    let identifier = "SELECT (pg_control_system()).system_identifier";
    let identifier = world.sql("postgres", identifier).await;
    let address = format!("127.0.0.1:{}", world.postgres.port());
    let first = scope("127.0.0.1", None).await;
    assert_eq!(first, format!("{identifier}/{address}"));
    let second = scope("localhost", None).await;
    assert_ne!(second, first);
    assert_eq!(scope("LocalHost", None).await, second);
    assert_eq!(scope("localhost", Some(&address)).await, first);
}

#[tokio::test]
async fn a_burst_uses_eight_connections_and_leaves_none() {
    let world = World::start().await;
    let blocker = world.connect(world.postgres.superuser(), "postgres").await;
    let lock = "SELECT pg_advisory_lock(x'77696e646c617373'::bigint)";
    blocker.batch_execute(lock).await.unwrap();
    let burst = join_all((0..30).map(|n| {
        let mut group = world.object("User", &format!("group{n}"), json!({"login": false}));
        async move { group.create().await }
    }));
    let watch = async {
        let waiting = "SELECT count(*) >= 8 FROM pg_locks WHERE NOT granted";
        world.wait_for(waiting, "t").await;
        assert_eq!(world.sql("postgres", OUR_SESSIONS).await, "8");
        drop(blocker);
    };
    let (results, ()) = tokio::join!(burst, watch);
    assert_eq!(results, vec![Ok(()); 30]);
    world.wait_for(OUR_SESSIONS, "0").await;
}
