//! Unpacks and hashes a plugin's files.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs::{self, File, Permissions},
    io::{self, BufReader, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;
use zip::ZipArchive;

use super::{Checksum, Error, Limits, error::few};

/// Files that are not verified yet, so none of them can be run.
pub(super) struct Unpacked {
    root: PathBuf,
    files: BTreeMap<String, [u8; 32]>,
    executables: Vec<String>,
}

pub(super) fn unpack(
    archive: &Path,
    root: &Path,
    limits: Limits,
    cancelled: &CancellationToken,
) -> Result<Unpacked, Error> {
    let file = File::open(archive).map_err(Error::disk(archive))?;
    let mut zip = ZipArchive::new(BufReader::new(file)).map_err(unreadable)?;
    if zip.len() > limits.entries {
        return Err(Error::TooLarge {
            what: "the plugin's archive".into(),
            limit: format!("{} entries", limits.entries),
        });
    }
    let too_large = || Error::too_large("the unpacked plugin", limits.unpacked_bytes);
    let claimed = zip.decompressed_size().unwrap_or_default();
    if claimed > limits.unpacked_bytes.into() {
        return Err(too_large());
    }

    let mut unpacked = Unpacked {
        root: root.to_owned(),
        files: BTreeMap::new(),
        executables: Vec::new(),
    };
    let mut allowance = limits.unpacked_bytes;
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index).map_err(unreadable)?;
        if entry.is_dir() {
            continue;
        }
        let written = entry.name().map_err(unreadable)?.into_owned();
        let name = plain_name(&written)
            .filter(|name| !entry.is_symlink() && !unpacked.files.contains_key(name))
            .ok_or_else(|| {
                let shown = few([&written]);
                Error::Archive(format!("holds {shown}, which is no plain file of its own"))
            })?;
        let path = root.join(&name);
        let parent = path.parent().unwrap_or(root);
        fs::create_dir_all(parent).map_err(Error::disk(parent))?;
        let mut file = File::create_new(&path).map_err(Error::disk(&path))?;
        // The sizes that an archive claims may be false.
        let digest = digest(&mut entry, cancelled, unreadable, |chunk| {
            allowance = allowance
                .checked_sub(chunk.len() as u64)
                .ok_or_else(too_large)?;
            file.write_all(chunk).map_err(Error::disk(&path))
        })?;
        file.sync_all().map_err(Error::disk(&path))?;
        if entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0) {
            unpacked.executables.push(name.clone());
        }
        unpacked.files.insert(name, digest);
    }
    Ok(unpacked)
}

impl Unpacked {
    pub(super) fn checksum(&self) -> Checksum {
        Checksum::of_files(&self.files)
    }

    /// Returns the name of the plugin's program.
    pub(super) fn make_runnable(self, plugin: &str) -> Result<String, Error> {
        let stem = format!("terraform-provider-{plugin}");
        let is_program = |name: &&String| {
            let rest = name.strip_prefix(&stem).filter(|rest| !rest.contains('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
        };
        // Some archives carry no modes at all.
        let mut names = self.executables.iter().chain(self.files.keys());
        let program = names.find(is_program);
        let program = program.ok_or_else(|| Error::Archive(format!("holds no program {stem}")))?;
        for name in self.executables.iter().chain([program]) {
            let path = self.root.join(name);
            fs::set_permissions(&path, Permissions::from_mode(0o755))
                .map_err(Error::disk(&path))?;
        }
        Ok(program.clone())
    }
}

/// The `h1:` of the files that are under `root` now.
pub(super) fn rehash(root: &Path, cancelled: &CancellationToken) -> Result<Checksum, Error> {
    let mut files = BTreeMap::new();
    for entry in WalkDir::new(root) {
        let entry = entry.map_err(|error| Error::disk(root)(error.into()))?;
        if entry.file_type().is_dir() {
            continue;
        }
        let path = entry.path();
        let mut file = File::open(path).map_err(Error::disk(path))?;
        let name = path.strip_prefix(root).unwrap_or(path).display();
        let digest = digest(&mut file, cancelled, Error::disk(path), |_| Ok(()))?;
        files.insert(name.to_string(), digest);
    }
    Ok(Checksum::of_files(&files))
}

/// The SHA-256 of what `reader` holds, which `each` sees too.
fn digest(
    reader: &mut impl Read,
    cancelled: &CancellationToken,
    read_error: impl Fn(io::Error) -> Error,
    mut each: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<[u8; 32], Error> {
    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 256 << 10]);
    while !cancelled.is_cancelled() {
        let count = reader.read(&mut buffer).map_err(&read_error)?;
        if count == 0 {
            return Ok(digest.finalize().into());
        }
        digest.update(&buffer[..count]);
        each(&buffer[..count])?;
    }
    Err(Error::Interrupted)
}

/// The name as a path that stays under its directory, and that is one line of an `h1:` listing.
fn plain_name(name: &str) -> Option<String> {
    let parts: Vec<_> = name.split('/').filter(|part| *part != ".").collect();
    let is_plain = |part: &&str| {
        !matches!(*part, "" | "..") && !part.contains(|c: char| c == '\\' || c.is_control())
    };
    (!parts.is_empty() && parts.iter().all(is_plain)).then(|| parts.join("/"))
}

fn unreadable(error: impl Display) -> Error {
    Error::Archive(format!("cannot be read ({})", few([error.to_string()])))
}
