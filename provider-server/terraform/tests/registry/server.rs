//! A web server on loopback that answers as it is told to, and remembers what it was asked.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, LazyLock},
    thread,
};

use parking_lot::Mutex;
use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::Value;
use windlass_devkit::Authority;

pub static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::new("test").unwrap());

#[derive(Clone)]
pub enum Reply {
    Json(Value),
    Bytes(Vec<u8>),
    Redirect(String),
    Status(u16),
    /// Promises this many bytes, sends one, and waits for the client to leave.
    Stall(u64),
    /// Sends bytes until the client leaves.
    Endless,
}

#[derive(Clone, Debug)]
pub struct Asked {
    pub path: String,
    pub authorization: Option<String>,
}

#[derive(Default)]
struct Shared {
    replies: Mutex<HashMap<String, Reply>>,
    asked: Mutex<Vec<Asked>>,
}

pub struct Server {
    pub port: u16,
    scheme: &'static str,
    shared: Arc<Shared>,
}

impl Server {
    pub fn http() -> Self {
        Self::start(None)
    }

    pub fn https() -> Self {
        let identity = AUTHORITY.server().unwrap();
        let certificate = CertificateDer::from_pem_slice(identity.certificate_pem.as_bytes());
        let key = PrivateKeyDer::from_pem_slice(identity.key_pem.as_bytes());
        let backend = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = ServerConfig::builder_with_provider(backend)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.unwrap()], key.unwrap());
        Self::start(Some(Arc::new(config.unwrap())))
    }

    fn start(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            scheme: if tls.is_some() { "https" } else { "http" },
            shared: Arc::default(),
        };
        let shared = server.shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (shared, tls) = (shared.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(config) => {
                        let connection = ServerConnection::new(config).unwrap();
                        shared.answer(StreamOwned::new(connection, stream))
                    }
                    None => shared.answer(stream),
                });
            }
        });
        server
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.host())
    }

    pub fn set(&self, path: &str, reply: Reply) {
        self.shared.replies.lock().insert(path.into(), reply);
    }

    /// Changes a JSON reply.
    pub fn edit(&self, path: &str, change: impl FnOnce(&mut Value)) {
        match self.shared.replies.lock().get_mut(path) {
            Some(Reply::Json(body)) => change(body),
            _ => panic!("{path} is not JSON"),
        }
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.shared.asked.lock().clone()
    }

    pub fn paths(&self) -> Vec<String> {
        self.asked().into_iter().map(|asked| asked.path).collect()
    }
}

impl Shared {
    fn answer(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else {
            return Ok(());
        };
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        let authorization = headers.find(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        self.asked.lock().push(Asked {
            path: path.into(),
            authorization: authorization.map(|(_, value)| value.into()),
        });

        let mut send = |status: u16, header: String, body: &[u8]| {
            let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\n{header}\r\n\r\n");
            stream.write_all(&[head.as_bytes(), body].concat())?;
            stream.flush()
        };
        let sized = |size| format!("Content-Type: application/json\r\nContent-Length: {size}");
        let reply = self.replies.lock().get(path).cloned();
        match reply.unwrap_or(Reply::Status(404)) {
            Reply::Json(body) => {
                let body = body.to_string();
                send(200, sized(body.len() as u64), body.as_bytes())
            }
            Reply::Bytes(body) => send(200, sized(body.len() as u64), &body),
            Reply::Redirect(to) => send(302, format!("Location: {to}\r\n{}", sized(0)), b""),
            Reply::Status(status) => send(status, sized(0), b""),
            Reply::Stall(size) => {
                send(200, sized(size), b" ")?;
                stream.read(&mut [0]).map(drop)
            }
            Reply::Endless => {
                send(200, "Content-Type: application/json".into(), b"")?;
                io::copy(&mut io::repeat(b' '), &mut stream).map(drop)
            }
        }
    }
}
