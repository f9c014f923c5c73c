//! Addresses, and the sockets behind them.

use std::{
    fmt, fs, io,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    str::FromStr,
};

use tokio::net::{TcpListener, UnixListener, UnixStream, lookup_host};

use super::ServeError;

/// Where a provider listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `unix:///path`
    Unix(PathBuf),
    /// `host:port`
    Tcp(String),
}

impl FromStr for Address {
    type Err = ServeError;

    fn from_str(text: &str) -> Result<Self, ServeError> {
        let is_tcp = |(host, port): (&str, &str)| {
            !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
        };
        match text.strip_prefix("unix://") {
            Some(path) if path.starts_with('/') => Ok(Self::Unix(path.into())),
            None if text.rsplit_once(':').is_some_and(is_tcp) => Ok(Self::Tcp(text.into())),
            _ => Err(ServeError::Address(text.into())),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
            Self::Tcp(address) => f.write_str(address),
        }
    }
}

pub(super) enum Listener {
    Unix(UnixListener, SocketFile),
    Tcp(TcpListener),
}

impl Listener {
    /// Also returns the address with the port that was picked.
    pub(super) async fn bind(address: &Address, tls: bool) -> Result<(Self, Address), ServeError> {
        let failed = |source| ServeError::Listen {
            address: address.clone(),
            source,
        };
        match address {
            Address::Unix(path) => Ok((bind_unix(path).await.map_err(failed)?, address.clone())),
            Address::Tcp(host) => {
                let resolved: Vec<_> = lookup_host(host).await.map_err(failed)?.collect();
                if !tls && !resolved.iter().all(|at| at.ip().is_loopback()) {
                    return Err(ServeError::PlainText(address.clone()));
                }
                let listener = TcpListener::bind(&*resolved).await.map_err(failed)?;
                let bound = listener.local_addr().map_err(failed)?;
                Ok((Self::Tcp(listener), Address::Tcp(bound.to_string())))
            }
        }
    }
}

async fn bind_unix(path: &Path) -> io::Result<Listener> {
    if let Ok(existing) = fs::symlink_metadata(path) {
        if !existing.file_type().is_socket() {
            return Err(io::Error::other(
                "it exists and is not a socket; choose another path",
            ));
        }
        match UnixStream::connect(path).await {
            Ok(_) => return Err(io::Error::other("another process is listening there")),
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                fs::remove_file(path)?;
            }
            Err(error) => return Err(error),
        }
    }
    let listener = UnixListener::bind(path)?;
    let file = SocketFile {
        path: path.into(),
        identity: identity(path)?,
    };
    Ok(Listener::Unix(listener, file))
}

/// Removes the socket when dropped, unless a successor has put its own there.
pub(super) struct SocketFile {
    path: PathBuf,
    identity: (u64, i64, i64),
}

/// The time is there because an inode's number is used again.
fn identity(path: &Path) -> io::Result<(u64, i64, i64)> {
    fs::symlink_metadata(path).map(|file| (file.ino(), file.mtime(), file.mtime_nsec()))
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if identity(&self.path).is_ok_and(|found| found == self.identity) {
            // One that stays behind is replaced at the next start.
            let _ = fs::remove_file(&self.path);
        }
    }
}
