//! A reconciler that hears late of some requests, such as its watches, while the others are prompt.

use std::{
    fs, io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
    time::Instant,
};
use windlass_devkit::{Port, Process, Tool};

use super::{OwnWorld, windlass};

const READ_BYTES: usize = 64 << 10;

struct Delay {
    marker: &'static str,
    lag: Duration,
    has_lagged: AtomicBool,
}

/// Fails its test if a marker never made an answer late.
pub struct Lagging {
    delays: Arc<[Delay]>,
    _reconciler: Process,
    _relay: JoinSet<()>,
    /// `kubectl proxy` signs in and ends TLS, so that the relay can read the requests.
    _proxy: Process,
}

impl Lagging {
    /// Takes the place of the world's reconciler. A request with a marker gets its answer late.
    pub async fn start(world: &OwnWorld, lags: &[(&'static str, Duration)]) -> Self {
        world.reconciler.kill();
        let port = Port::reserve().unwrap();
        let upstream = port.address();
        let mut proxy = Tool::Kubectl.command().await.unwrap();
        proxy.args(["proxy", &format!("--port={}", port.number())]);
        proxy.env("KUBECONFIG", world.control_plane.reconciler_kubeconfig());
        let proxy = world.spawn("kubectl-proxy", proxy);
        let connect = async || Ok(TcpStream::connect(upstream).await?);
        proxy.wait_until(connect).await.unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let kubeconfig = json!({
            "current-context": "relay",
            "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
            "clusters": [{"name": "relay", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        });
        let file = world.scratch().join("kubeconfig");
        fs::write(&file, kubeconfig.to_string()).unwrap();
        let delay = |&(marker, lag)| Delay {
            marker,
            lag,
            has_lagged: false.into(),
        };
        let delays: Arc<[Delay]> = lags.iter().map(delay).collect();
        let (mut task, shared) = (JoinSet::new(), delays.clone());
        task.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let delays = shared.clone();
                tokio::spawn(async move {
                    let server = TcpStream::connect(upstream).await?;
                    relay(client, server, &delays).await
                });
            }
        });
        let mut run = windlass();
        run.args(["run", "--replica=first", "--poll-interval=1h"])
            .env("KUBECONFIG", file);
        Self {
            delays,
            _reconciler: world.spawn("reconciler", run),
            _relay: task,
            _proxy: proxy,
        }
    }

    /// Whether an answer to a request with `marker` has been held back.
    pub fn has_lagged(&self, marker: &str) -> bool {
        (self.delays.iter()).any(|it| it.marker == marker && it.has_lagged.load(Ordering::Relaxed))
    }
}

impl Drop for Lagging {
    fn drop(&mut self) {
        for Delay { marker, .. } in &*self.delays {
            let is_fine = self.has_lagged(marker) || std::thread::panicking();
            assert!(is_fine, "no answer was late; check the marker {marker}");
        }
    }
}

async fn relay(mut client: TcpStream, mut server: TcpStream, delays: &[Delay]) -> io::Result<()> {
    let ((mut asked, mut answer), (mut answered, mut ask)) = (client.split(), server.split());
    let (current, (delayed, mut due)) = (Mutex::new(None::<&Delay>), mpsc::unbounded_channel());
    let requests = async {
        // Room for a whole request, as its last piece would decide.
        let mut bytes = Vec::with_capacity(READ_BYTES);
        while asked.read_buf(&mut bytes).await? > 0 {
            let request = String::from_utf8_lossy(&bytes);
            *current.lock().unwrap() = delays.iter().find(|it| request.contains(it.marker));
            ask.write_all(&bytes).await?;
            bytes.clear();
        }
        Ok(())
    };
    let answers = async {
        let mut bytes = Vec::with_capacity(READ_BYTES);
        while answered.read_buf(&mut bytes).await? > 0 {
            let lag = current.lock().unwrap().map_or(Duration::ZERO, |delay| {
                delay.has_lagged.store(true, Ordering::Relaxed);
                delay.lag
            });
            let _ = delayed.send((Instant::now() + lag, bytes.clone()));
            bytes.clear();
        }
        Ok(())
    };
    let deliveries = async {
        while let Some((time, bytes)) = due.recv().await {
            tokio::time::sleep_until(time).await;
            answer.write_all(&bytes).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = requests => ended,
        ended = answers => ended,
        ended = deliveries => ended,
    }
}
