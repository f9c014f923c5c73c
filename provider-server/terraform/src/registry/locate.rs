//! Finds a release's archive, by the provider registry protocol or the network mirror protocol.

use std::collections::BTreeMap;

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Checksum, Error, Platform, Release, Version,
    error::few,
    transport::{Transport, protocol_error, show},
};

/// An archive, and what its server says that it hashes to.
pub(super) struct Package {
    pub(super) url: Url,
    pub(super) checksums: Vec<Checksum>,
}

#[derive(Deserialize)]
struct Services {
    #[serde(rename = "providers.v1")]
    providers: Option<String>,
}

#[derive(Deserialize)]
struct Download {
    protocols: Option<Vec<String>>,
    os: String,
    arch: String,
    #[serde(rename = "download_url")]
    url: String,
    shasum: Option<String>,
}

#[derive(Deserialize)]
struct Versions {
    versions: Option<Vec<Listed>>,
}

#[derive(Deserialize)]
struct Listed {
    version: String,
    platforms: Option<Vec<ListedPlatform>>,
}

#[derive(Deserialize)]
struct ListedPlatform {
    os: String,
    arch: String,
}

pub(super) async fn in_registry(
    transport: &Transport<'_>,
    release: &Release,
) -> Result<Package, Error> {
    let base = discover(transport, release).await?;
    let plugin = below(&base, &[&release.namespace, &release.name]);
    let (Platform { os, arch }, version) = (Platform::current(), release.version.to_string());
    let url = below(&plugin, &[&version, "download", os, arch]);
    let Some(found) = transport.json::<Download>(url).await? else {
        let Some(list) = transport.json(below(&plugin, &["versions"])).await? else {
            return Err(no_plugin(&base, release));
        };
        return Err(missing_from(list.body, release));
    };

    let download = &found.body;
    if download.os != os || download.arch != arch {
        return Err(found.fault("answered for another platform"));
    }
    let protocols = download.protocols.as_deref().unwrap_or_default();
    let is_spoken = |protocol: &String| matches!(protocol.split('.').next(), Some("5" | "6"));
    if !protocols.is_empty() && !protocols.iter().any(is_spoken) {
        return Err(Error::Incompatible(few(protocols)));
    }
    let shasum = download.shasum.iter().filter(|sum| !sum.is_empty());
    let checksums: Result<_, _> = shasum.map(|sum| format!("zh:{sum}").parse()).collect();
    Ok(Package {
        url: found.resolve(&download.url)?,
        checksums: checksums.map_err(|_| found.fault("gave a shasum that is not a SHA-256"))?,
    })
}

async fn discover(transport: &Transport<'_>, release: &Release) -> Result<Url, Error> {
    let url = below(release.host.url(), &[".well-known", "terraform.json"]);
    let Some(services) = transport.json::<Services>(url.clone()).await? else {
        return Err(protocol_error(&url, "does not exist"));
    };
    match &services.body.providers {
        Some(link) => services.resolve(link),
        None => Err(services.fault("offers no providers.v1")),
    }
}

fn missing_from(list: Versions, release: &Release) -> Error {
    let (versions, wanted) = (list.versions.unwrap_or_default(), &release.version);
    let is_wanted = |listed: &&Listed| listed.version.parse().is_ok_and(|v: Version| v == *wanted);
    match versions.iter().find(is_wanted) {
        Some(listed) => {
            let platforms = listed.platforms.iter().flatten();
            no_platform(release, platforms.map(|p| format!("{}_{}", p.os, p.arch)))
        }
        None => no_version(release, versions.iter().map(|listed| &listed.version)),
    }
}

#[derive(Deserialize)]
struct MirrorIndex {
    versions: Map<String, Value>,
}

#[derive(Deserialize)]
struct MirrorRelease {
    archives: BTreeMap<String, MirrorArchive>,
}

#[derive(Deserialize)]
struct MirrorArchive {
    url: String,
    hashes: Option<Vec<String>>,
}

pub(super) async fn in_mirror(
    transport: &Transport<'_>,
    base: &Url,
    release: &Release,
) -> Result<Package, Error> {
    let host = release.host.to_string();
    let plugin = below(base, &[&host, &release.namespace, &release.name]);
    let url = below(&plugin, &[&format!("{}.json", release.version)]);
    let Some(found) = transport.json::<MirrorRelease>(url).await? else {
        let url = below(&plugin, &["index.json"]);
        return Err(match transport.json::<MirrorIndex>(url).await? {
            Some(index) => no_version(release, index.body.versions.keys()),
            None => no_plugin(base, release),
        });
    };

    let archives = &found.body.archives;
    let Some(archive) = archives.get(&Platform::current().to_string()) else {
        return Err(no_platform(release, archives.keys().cloned()));
    };
    // Other schemes may come, and are no fault.
    let hashes = archive.hashes.iter().flatten();
    let known = hashes.filter(|hash| hash.starts_with("h1:") || hash.starts_with("zh:"));
    let checksums: Result<_, _> = known.map(|hash| hash.parse()).collect();
    Ok(Package {
        url: found.resolve(&archive.url)?,
        checksums: checksums.map_err(|_| found.fault("gave a hash that is not a SHA-256"))?,
    })
}

/// `base` is a directory, whether or not it ends in a slash.
fn below(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

fn no_plugin(server: &Url, release: &Release) -> Error {
    Error::NoPlugin {
        server: show(server),
        address: release.address(),
    }
}

fn no_version<'a>(release: &Release, listed: impl Iterator<Item = &'a String>) -> Error {
    let mut versions: Vec<Version> = listed.filter_map(|text| text.parse().ok()).collect();
    versions.sort();
    let place = versions.partition_point(|version| *version < release.version);
    let near = versions
        .iter()
        .take(place + 3)
        .skip(place.saturating_sub(3));
    let near = few(near.map(Version::to_string));
    Error::NoVersion {
        address: release.address(),
        version: release.version.to_string(),
        choices: match versions.last() {
            Some(newest) => format!("the nearest are {near}, and the newest is {newest}"),
            None => "it has none at all, so check the source".to_owned(),
        },
    }
}

fn no_platform(release: &Release, platforms: impl Iterator<Item = String>) -> Error {
    Error::NoPlatform {
        address: release.address(),
        version: release.version.to_string(),
        platform: Platform::current().to_string(),
        others: match few(platforms) {
            none if none.is_empty() => none,
            others => format!(", or run it on {others}"),
        },
    }
}
