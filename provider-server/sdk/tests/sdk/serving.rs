use std::{fs, os::unix::net::UnixListener, time::Duration};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tonic::{
    Code, Status,
    body::Body,
    transport::{Certificate, ClientTlsConfig, Endpoint, Identity},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tower::{layer::layer_fn, service_fn};
use windlass_proto::v1;
use windlass_sdk::{Address, HttpService, MutualTls, ServeError};

use crate::fixture::{
    Client, Stands, Things, connect, create, operation, serve, stands, thing, watch,
};

async fn refusal(address: &str) -> ServeError {
    Things::new()
        .patient()
        .bind(&address.parse().unwrap())
        .await
        .err()
        .unwrap()
}

#[tokio::test]
async fn a_stale_socket_is_replaced_and_a_live_one_or_a_file_is_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("socket");
    let address = format!("unix://{}", path.display());
    fs::write(&path, "precious").unwrap();
    assert!(matches!(refusal(&address).await, ServeError::Listen { .. }));
    assert_eq!(fs::read_to_string(&path).unwrap(), "precious");

    fs::remove_file(&path).unwrap();
    drop(UnixListener::bind(&path).unwrap());
    let running = serve(Things::new().patient(), &address).await;
    assert!(matches!(refusal(&address).await, ServeError::Listen { .. }));
    let described = Client::new(running.channel().await)
        .describe(v1::DescribeRequest {})
        .await;
    assert_eq!(described.unwrap().get_ref().group, "things.example.com");

    running.stop.cancel();
    running.task.await.unwrap();
    assert!(!path.exists());
}

#[tokio::test]
async fn plain_text_is_refused_beyond_loopback() {
    assert!(matches!(
        refusal("0.0.0.0:0").await,
        ServeError::PlainText(_)
    ));
}

#[test]
fn malformed_addresses_are_refused() {
    for text in [
        "",
        "7000",
        ":7000",
        "host",
        "host:70000",
        "unix://relative",
        "http://host:1",
    ] {
        assert!(text.parse::<Address>().is_err(), "{text}");
    }
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn issue(authority: &CertifiedIssuer<'_, KeyPair>) -> (String, String) {
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    (
        params.signed_by(&key, authority).unwrap().pem(),
        key.serialize_pem(),
    )
}

#[tokio::test]
async fn mutual_tls_admits_only_clients_of_the_authority() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let ours = authority();
    let (cert, key) = issue(&ours);
    let tls = MutualTls::from_pem(cert.as_bytes(), key.as_bytes(), ours.pem().as_bytes());
    let running = serve(Things::new().patient().tls(tls), "127.0.0.1:0").await;
    for (identity, admitted) in [
        (None, false),
        (Some(issue(&authority())), false),
        (Some(issue(&ours)), true),
    ] {
        let mut tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ours.pem()));
        if let Some((cert, key)) = identity {
            tls = tls.identity(Identity::from_pem(cert, key));
        }
        let endpoint = Endpoint::from_shared(format!("https://{}", running.address)).unwrap();
        let mut client = Client::new(endpoint.tls_config(tls).unwrap().connect_lazy());
        assert_eq!(
            client.describe(v1::DescribeRequest {}).await.is_ok(),
            admitted
        );
    }

    let no_authority = MutualTls::from_pem(cert.as_bytes(), key.as_bytes(), b"");
    let server = Things::new().patient().tls(no_authority);
    let bound = server.bind(&"127.0.0.1:0".parse().unwrap()).await;
    assert!(matches!(bound, Err(ServeError::Tls(_))));
}

#[tokio::test]
async fn both_versions_of_reflection_list_the_service() {
    let channel = serve(Things::new().patient(), "127.0.0.1:0")
        .await
        .channel()
        .await;
    macro_rules! check {
        ($version:ident) => {{
            use tonic_reflection::pb::$version::{
                ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
                server_reflection_request::MessageRequest,
            };
            let request = ServerReflectionRequest {
                host: String::new(),
                message_request: Some(MessageRequest::ListServices(String::new())),
            };
            let mut client = ServerReflectionClient::new(channel.clone());
            let answers = client.server_reflection_info(tokio_stream::once(request));
            let answer = answers.await.unwrap().into_inner().message().await;
            assert!(format!("{answer:?}").contains("windlass.provider.v1.ProviderService"));
        }};
    }
    check!(v1);
    check!(v1alpha);
}

#[tokio::test]
async fn the_first_layer_is_the_outermost() {
    let refuse = |message: &'static str| {
        layer_fn(move |_: HttpService| {
            service_fn(move |_: http::Request<Body>| async move {
                Err::<http::Response<Body>, _>(Status::permission_denied(message))
            })
        })
    };
    let server = Things::new()
        .patient()
        .layer(refuse("outer"))
        .layer(refuse("inner"));
    let status = connect(server)
        .await
        .describe(v1::DescribeRequest {})
        .await
        .unwrap_err();
    assert_eq!(
        (status.code(), status.message()),
        (Code::PermissionDenied, "outer")
    );
}

#[tokio::test]
async fn a_stop_refuses_new_work_and_waits_until_results_are_collected() {
    let things = Things::new();
    let server = things.hasty().collect_grace(Duration::from_hours(1));
    let running = serve(server, "127.0.0.1:0").await;
    let client = Client::new(running.channel().await);
    let mut events = watch(&client).await;
    create(&client, thing("wait"), operation("a", 1))
        .await
        .unwrap();

    let mut health = HealthClient::new(running.channel().await);
    let mut health = health
        .watch(HealthCheckRequest::default())
        .await
        .unwrap()
        .into_inner();
    assert_eq!(
        health.message().await.unwrap().unwrap().status(),
        ServingStatus::Serving
    );
    running.stop.cancel();
    assert_eq!(
        health.message().await.unwrap().unwrap().status(),
        ServingStatus::NotServing
    );
    let unowned = v1::Resource {
        owner: None,
        ..thing("ok")
    };
    let refused = create(&client, unowned, operation("b", 1)).await;
    assert_eq!(refused.unwrap_err().code(), Code::Aborted);

    things.gate.add_permits(1);
    assert!(events.message().await.unwrap().is_some());
    assert!(matches!(stands(&client, "a", "").await, Stands::Done(_)));
    assert!(events.message().await.unwrap().is_none());
    // The health watch is still open, and must not hold the server up.
    running.task.await.unwrap();
}
