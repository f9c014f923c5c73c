//! This binary as a plugin's process. It relays its socket to the test, which answers the calls,
//! and otherwise does as it is told.

use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::{Path, PathBuf},
    process::{self, ExitCode},
    thread,
};

use serde::{Deserialize, Serialize};

/// The variable that names the folder of the test's two sockets.
pub const FOLDER: &str = "SYNTHETIC_PLUGIN_FOLDER";
pub const ORDERS: &str = "orders";
pub const CALLS: &str = "calls";

/// Sent as a line of JSON. A byte comes back when it has been carried out.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    /// Listens, and prints the handshake for this protocol.
    Serve(u8),
    Stdout(String),
    Stderr(String),
    Exit(u8),
}

/// Ends when the test does, so that none is left behind.
pub fn main() -> ExitCode {
    let folder = PathBuf::from(env::var_os(FOLDER).unwrap());
    let mut orders = UnixStream::connect(folder.join(ORDERS)).unwrap();
    for line in BufReader::new(orders.try_clone().unwrap()).lines() {
        // A closed pipe must not end it: that would pass for the bridge's doing.
        let _ = match serde_json::from_str(&line.unwrap()).unwrap() {
            Order::Serve(protocol) => serve(&folder, protocol),
            Order::Stdout(text) => writeln!(io::stdout(), "{text}"),
            Order::Stderr(text) => writeln!(io::stderr(), "{text}"),
            Order::Exit(code) => return code.into(),
        };
        orders.write_all(b".").unwrap();
    }
    ExitCode::SUCCESS
}

fn serve(folder: &Path, protocol: u8) -> io::Result<()> {
    let sockets = env::var_os("PLUGIN_UNIX_SOCKET_DIR").map_or(folder.into(), PathBuf::from);
    let socket = sockets.join(format!("plugin{}", process::id()));
    let listener = UnixListener::bind(&socket).unwrap();
    let calls = folder.join(CALLS);
    thread::spawn(move || {
        for client in listener.incoming() {
            let (client, test) = (client.unwrap(), UnixStream::connect(&calls).unwrap());
            relay(client.try_clone().unwrap(), test.try_clone().unwrap());
            relay(test, client);
        }
    });
    writeln!(io::stdout(), "1|{protocol}|unix|{}|grpc|", socket.display())
}

fn relay(mut from: UnixStream, mut to: UnixStream) {
    thread::spawn(move || {
        // Through a buffer, as a splice between sockets can hold up the other direction.
        let _ = io::copy(&mut from as &mut dyn io::Read, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}
