//! The cache: `HOST/NAMESPACE/NAME/VERSION/PLATFORM`, which appears whole or not at all.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Checksum, Error, Platform, Release, archive, checksum};

const FILES: &str = "files";
const RECEIPT: &str = "receipt.json";
const ARCHIVE: &str = "archive.zip";

/// What was verified when the files were installed.
#[derive(Serialize, Deserialize)]
struct Receipt {
    program: String,
    checksums: [String; 2],
}

/// The place of one release.
pub(super) struct Slot(PathBuf);

impl Slot {
    pub(super) fn new(cache: &Path, release: &Release) -> Result<Self, Error> {
        let mut path = std::path::absolute(cache).map_err(Error::disk(cache))?;
        path.extend([
            release.address(),
            release.version.to_string(),
            Platform::current().to_string(),
        ]);
        Ok(Self(path))
    }

    pub(super) fn is_filled(&self) -> bool {
        self.0.exists()
    }

    /// The program of a filled slot. With pins, its files are hashed again.
    pub(super) fn program(
        &self,
        pinned: &[Checksum],
        cancelled: &CancellationToken,
    ) -> Result<PathBuf, Error> {
        let fault = |fault: &str| Error::Cached {
            path: self.0.clone(),
            fault: fault.to_owned(),
        };
        let (program, installed) = self.receipt().ok_or_else(|| fault("is incomplete"))?;
        if !checksum::allows(pinned, &installed) {
            let installed = checksum::show(&installed);
            return Err(fault(&format!(
                "is {installed}, which matches no --checksum"
            )));
        }
        if !pinned.is_empty()
            && !installed.contains(&archive::rehash(&self.0.join(FILES), cancelled)?)
        {
            return Err(fault("has changed since it was verified"));
        }
        Ok(program)
    }

    fn receipt(&self) -> Option<(PathBuf, Vec<Checksum>)> {
        let receipt: Receipt =
            serde_json::from_slice(&fs::read(self.0.join(RECEIPT)).ok()?).ok()?;
        let program = self.0.join(FILES).join(receipt.program);
        let checksums = receipt.checksums.iter().map(|sum| sum.parse().ok());
        let checksums = checksums.collect::<Option<_>>()?;
        program.is_file().then_some((program, checksums))
    }

    /// Waits until nobody else is filling the slot. The lock ends when the file is closed.
    pub(super) async fn lock(&self) -> Result<File, Error> {
        let path = self.0.with_extension("lock");
        let parent = path.parent().unwrap_or(&path);
        make_directory(parent).map_err(Error::disk(parent))?;
        let file = File::options().create(true).append(true).open(&path);
        let file = file.map_err(Error::disk(&path))?;
        let mut announced = false;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(Error::disk(&path)(error)),
            }
            if !std::mem::replace(&mut announced, true) {
                tracing::info!("waiting for another download of the plugin");
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// An empty directory beside the slot, in place of any that a killed process left.
    pub(super) fn stage(self, lock: File) -> Result<Staging, Error> {
        let path = self.0.with_extension("partial");
        match fs::remove_dir_all(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => make_directory(&path),
        }
        .map_err(Error::disk(&path))?;
        Ok(Staging {
            path,
            slot: self,
            _lock: lock,
        })
    }
}

fn make_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(path)
}

/// Where a release is downloaded and verified. Dropping it removes what is there.
pub(super) struct Staging {
    path: PathBuf,
    slot: Slot,
    _lock: File,
}

impl Staging {
    pub(super) fn archive(&self) -> PathBuf {
        self.path.join(ARCHIVE)
    }

    pub(super) fn files(&self) -> PathBuf {
        self.path.join(FILES)
    }

    /// Fills the slot in one step, and returns the program's path.
    pub(super) fn commit(
        self,
        program: String,
        checksums: [Checksum; 2],
    ) -> Result<PathBuf, Error> {
        let installed = self.slot.0.join(FILES).join(&program);
        let receipt = Receipt {
            program,
            checksums: checksums.map(|sum| sum.to_string()),
        };
        let commit = || {
            fs::remove_file(self.archive())?;
            let mut file = File::create_new(self.path.join(RECEIPT))?;
            file.write_all(&serde_json::to_vec(&receipt)?)?;
            file.sync_all()?;
            fs::rename(&self.path, &self.slot.0)
        };
        commit().map_err(Error::disk(&self.slot.0))?;
        Ok(installed)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What cannot be removed now is removed by the next install.
        let _ = fs::remove_dir_all(&self.path);
    }
}
