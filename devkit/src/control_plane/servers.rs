//! The command lines of the three servers. Their file names are relative to the state directory.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::{Port, Tool};

async fn command(tool: Tool, dir: &Path) -> Result<Command> {
    let mut command = tool.command().await?;
    // Variables such as ETCD_DATA_DIR and HTTPS_PROXY are meant for the user's real servers.
    command
        .current_dir(dir)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    Ok(command)
}

pub(super) async fn etcd(dir: &Path, client: &Port, peer: &Port) -> Result<Command> {
    let mut command = command(Tool::Etcd, dir).await?;
    let (client, peer) = (client.address(), peer.address());
    command.args([
        format!("--listen-client-urls=https://{client}"),
        format!("--advertise-client-urls=https://{client}"),
        format!("--listen-peer-urls=https://{peer}"),
        format!("--initial-advertise-peer-urls=https://{peer}"),
        format!("--initial-cluster=default=https://{peer}"),
    ]);
    command.args([
        "--data-dir=etcd",
        "--logger=zap",
        "--enable-grpc-gateway=false",
        "--cert-file=server.crt",
        "--key-file=server.key",
        "--trusted-ca-file=ca.crt",
        "--client-cert-auth",
        "--peer-cert-file=server.crt",
        "--peer-key-file=server.key",
        "--peer-trusted-ca-file=ca.crt",
        "--peer-client-cert-auth",
        // A lone member wins its election sooner.
        "--election-timeout=200",
        "--heartbeat-interval=20",
    ]);
    Ok(command)
}

pub(super) async fn api_server(
    dir: &Path,
    port: &Port,
    etcd: &Port,
    audit: bool,
) -> Result<Command> {
    let mut command = command(Tool::KubeApiserver, dir).await?;
    command.args([
        format!("--secure-port={}", port.number()),
        format!("--etcd-servers=https://{}", etcd.address()),
    ]);
    command.args([
        "--etcd-cafile=ca.crt",
        "--etcd-certfile=etcd-client.crt",
        "--etcd-keyfile=etcd-client.key",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        // Endpoints may not hold a loopback address.
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--authorization-mode=RBAC",
        "--token-auth-file=tokens.csv",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=service-accounts.crt",
        "--service-account-signing-key-file=service-accounts.key",
        // Nothing makes the default service accounts.
        "--disable-admission-plugins=ServiceAccount",
        // Streaming lists need a newer etcd, and with them on, some plain watches fail too.
        "--feature-gates=WatchList=false",
        // Otherwise an open watch holds up a stop for a minute.
        "--shutdown-watch-termination-grace-period=2s",
    ]);
    if audit {
        command.args([
            "--audit-policy-file=audit-policy.yaml",
            "--audit-log-path=audit.log",
            "--audit-log-mode=blocking",
            "--audit-log-maxsize=100000",
        ]);
    }
    Ok(command)
}

pub(super) async fn controller_manager(dir: &Path) -> Result<Command> {
    let mut command = command(Tool::KubeControllerManager, dir).await?;
    command.args([
        "--kubeconfig=manager.kubeconfig",
        "--secure-port=0",
        "--leader-elect=false",
        // The others have no work without nodes.
        "--controllers=garbagecollector,namespace,clusterrole-aggregation",
    ]);
    Ok(command)
}
