//! A small REST service on loopback, which keeps JSON objects by their path.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

type Objects = Mutex<BTreeMap<String, Value>>;

pub struct Mock {
    pub url: String,
    _server: AbortOnDropHandle<()>,
}

impl Mock {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let objects = Arc::new(Objects::default());
        let server = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let objects = objects.clone();
                let service = service_fn(move |request| serve(objects.clone(), request));
                // With a date, the `http` data source would read other headers each time.
                let connection = http1::Builder::new()
                    .auto_date_header(false)
                    .serve_connection(TokioIo::new(stream), service);
                tokio::spawn(connection);
            }
        });
        Ok(Self {
            url,
            _server: AbortOnDropHandle::new(server),
        })
    }
}

async fn serve(objects: Arc<Objects>, request: Request<Incoming>) -> Result<Response<String>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let path = head.uri.path().to_owned();
    let mut objects = objects.lock();
    let answer = match head.method {
        _ if path == "/echo" => {
            let token = head.headers.get("x-token").map(|value| value.to_str());
            Some(json!({"method": head.method.as_str(), "token": token.transpose()?, "body": body}))
        }
        Method::POST => {
            let id = body["id"].as_str().unwrap_or_default();
            objects.insert(format!("{path}/{id}"), body.clone());
            Some(body)
        }
        Method::PUT => objects.get_mut(&path).map(|object| {
            body.clone_into(object);
            body
        }),
        Method::DELETE => objects.remove(&path),
        // A collection is a path with one segment.
        _ if path.rfind('/') == Some(0) => {
            let members = objects.iter().filter(|(key, _)| key.starts_with(&path));
            Some(members.map(|(_, object)| object.clone()).collect())
        }
        _ => objects.get(&path).cloned(),
    };
    let status = answer
        .as_ref()
        .map_or(StatusCode::NOT_FOUND, |_| StatusCode::OK);
    Ok(Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .body(answer.unwrap_or_default().to_string())?)
}
