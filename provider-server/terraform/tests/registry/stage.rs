//! One plugin, published on a stand-in that is both a registry and a mirror.

use std::{
    fs,
    io::{Cursor, Write},
    path::{Path, PathBuf},
};

use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use windlass_terraform::registry::{self, Checksum, Platform, Request, Tokens};
use zip::{DateTime, ZipWriter, write::SimpleFileOptions};

use crate::server::{AUTHORITY, Reply, Server};

pub const VERSION: &str = "1.2.3";
pub const PROGRAM: &str = "terraform-provider-demo_v1.2.3_x5";
pub const SCRIPT: &[u8] = b"#!/bin/sh\necho demo\n";

pub const DISCOVERY: &str = "/.well-known/terraform.json";
pub const VERSIONS: &str = "/v1/acme/demo/versions";
pub const ARCHIVE: &str = "/files/demo.zip";
pub const MIRROR_INDEX: &str = "/mirror/example.test/acme/demo/index.json";
pub const MIRROR_RELEASE: &str = "/mirror/example.test/acme/demo/1.2.3.json";

pub fn download_path() -> String {
    let Platform { os, arch } = Platform::current();
    format!("/v1/acme/demo/{VERSION}/download/{os}/{arch}")
}

pub fn platform() -> String {
    Platform::current().to_string()
}

/// A name that ends in a slash is a directory.
pub fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().last_modified_time(DateTime::default());
    for (name, content) in files {
        if name.ends_with('/') {
            zip.add_directory(*name, options).unwrap();
        } else {
            zip.start_file(*name, options).unwrap();
            zip.write_all(content).unwrap();
        }
    }
    zip.finish().unwrap().into_inner()
}

pub fn usual_zip() -> Vec<u8> {
    zip(&[
        (PROGRAM, SCRIPT),
        ("LICENSE.txt", b"Free."),
        ("docs/é b.md", b""),
        ("docs-old", b"Sorts before a slash."),
    ])
}

pub fn zh(archive: &[u8]) -> Checksum {
    Checksum::Archive(Sha256::digest(archive).into())
}

pub struct Stage {
    pub server: Server,
    pub dir: TempDir,
}

impl Stage {
    pub fn new() -> Self {
        Self::with(&usual_zip())
    }

    pub fn with(archive: &[u8]) -> Self {
        let (server, Platform { os, arch }) = (Server::https(), Platform::current());
        let shasum = hex::encode(Sha256::digest(archive));
        let services = json!({"providers.v1": "/v1/", "login.v1": {"client": "x"}});
        let listed = json!({"version": VERSION, "protocols": ["5.0"], "platforms": [{"os": os, "arch": arch}]});
        let download = json!({
            "protocols": ["4.0", "5.1"],
            "os": os,
            "arch": arch,
            "filename": "demo.zip",
            "download_url": "../../../../../../files/demo.zip?signature=hush",
            "shasums_url": "/files/SHA256SUMS",
            "shasums_signature_url": "/files/SHA256SUMS.sig",
            "shasum": shasum,
            "signing_keys": {"gpg_public_keys": []},
        });
        let mirrored =
            json!({"url": "../../../../files/demo.zip", "hashes": [zh(archive).to_string()]});
        for (path, body) in [
            (DISCOVERY, services),
            (VERSIONS, json!({"versions": [listed]})),
            (&download_path(), download),
            (MIRROR_INDEX, json!({"versions": {VERSION: {}}})),
            (MIRROR_RELEASE, json!({"archives": {platform(): mirrored}})),
        ] {
            server.set(path, Reply::Json(body));
        }
        server.set(ARCHIVE, Reply::Bytes(archive.to_vec()));
        let sums = format!("{shasum}  demo.zip\n");
        server.set("/files/SHA256SUMS", Reply::Bytes(sums.into()));
        server.set("/files/SHA256SUMS.sig", Reply::Bytes(Vec::new()));
        let dir = tempfile::tempdir().unwrap();
        Self { server, dir }
    }

    pub fn cache(&self) -> PathBuf {
        self.dir.path().join("cache")
    }

    pub fn request(&self, source: &str) -> Request {
        let (source, version) = (source.parse().unwrap(), VERSION.parse().unwrap());
        let mut request = Request::new(source, version, self.cache());
        request.authorities = Some(AUTHORITY.certificate_pem());
        request.tokens = Tokens::default();
        request
    }

    pub fn by_registry(&self) -> Request {
        self.request(&format!("{}/acme/demo", self.server.host()))
    }

    pub fn by_mirror(&self) -> Request {
        let mut request = self.request("example.test/acme/demo");
        request.mirror = Some(self.server.url("/mirror").parse().unwrap());
        request
    }

    pub fn announce(&self, hashes: &[&str]) {
        self.server.edit(MIRROR_RELEASE, |release| {
            release["archives"][platform()]["hashes"] = json!(hashes);
        });
    }

    /// Every file under the stage's directory, locks aside.
    pub fn files(&self) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.dir.path()).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        let paths = files.map(walkdir::DirEntry::into_path);
        paths
            .filter(|path| path.extension() != Some("lock".as_ref()))
            .collect()
    }

    /// Checks that the install fails with this text and leaves no file.
    pub async fn refuses(&self, request: &Request, text: &str) {
        let message = failure(request).await;
        assert!(message.contains(text), "{message}");
        assert_eq!(self.files(), [] as [&Path; 0]);
    }
}

pub async fn installs(request: &Request) -> PathBuf {
    let program = registry::install(request).await.unwrap();
    assert_eq!(fs::read(&program).unwrap(), SCRIPT);
    program
}

/// The error and its causes. Every secret in these tests holds `hush`.
pub async fn failure(request: &Request) -> String {
    let error = registry::install(request).await.unwrap_err();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    let message = causes.map(ToString::to_string).collect::<Vec<_>>();
    let message = message.join(": ");
    let all = format!("{message} {error:?} {request:?}");
    assert!(!all.contains("hush") && !all.contains('\x1b'), "{all}");
    message
}
