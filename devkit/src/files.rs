//! Directories and files that hold credentials.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::geteuid;
use serde::de::DeserializeOwned;

/// The owner alone may enter.
pub const PRIVATE: u32 = 0o700;
/// Others may pass through but not list. As root, PostgreSQL runs as one of those others.
pub const PASSABLE: u32 = 0o711;

/// Returns the real path of a directory that belongs to this user and that not everyone can
/// write to. What is missing is made with `mode`; what exists keeps its permissions.
pub fn own_directory(path: &Path, mode: u32) -> Result<PathBuf> {
    let path = make_directory(path, mode)?;
    let metadata = fs::metadata(&path)?;
    ensure!(
        metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o002 == 0,
        "{} belongs to another user, or anyone can write to it; choose a directory of your own",
        path.display()
    );
    Ok(path)
}

pub(crate) fn make_directory(path: &Path, mode: u32) -> Result<PathBuf> {
    let make = || {
        let path = std::path::absolute(path)?;
        let missing: Vec<_> = path.ancestors().take_while(|dir| !dir.exists()).collect();
        for dir in missing.into_iter().rev() {
            match DirBuilder::new().mode(mode).create(dir) {
                // The umask may have taken bits away.
                Ok(()) => fs::set_permissions(dir, Permissions::from_mode(mode))?,
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
        if !path.is_dir() {
            return Err(ErrorKind::NotADirectory.into());
        }
        path.canonicalize()
    };
    make().with_context(|| format!("cannot make the directory {}", path.display()))
}

/// Whether any user can get to the directory at this real path.
pub(crate) fn anyone_can_enter(path: &Path) -> bool {
    path.ancestors()
        .all(|dir| fs::metadata(dir).is_ok_and(|metadata| metadata.mode() & 0o001 != 0))
}

/// Replaces a file in one step with one that only its owner can read.
pub fn write_private(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let write = || -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().context("no parent")?)?;
        file.write_all(content.as_ref())?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Reads a JSON file, if it exists.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let context = || format!("cannot read {}", path.display());
    match fs::read(path) {
        Ok(bytes) => serde_json::from_slice(&bytes).with_context(context),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(context),
    }
}

pub(crate) fn remove_directory(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}

/// Takes a lock that lasts until the file is closed, unless someone else has it.
pub(crate) fn try_lock(path: &Path) -> Result<Option<File>> {
    let context = || format!("cannot lock {}", path.display());
    let file = File::options().create(true).append(true).open(path);
    let file = file.with_context(context)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).with_context(context),
    }
}

/// Keeps others that call this out of `dir` until the returned file is closed.
pub async fn claim(dir: &Path) -> Result<File> {
    // A child that another thread is starting holds a copy of a released lock for a moment.
    let deadline = Instant::now() + Duration::from_secs(2);
    loop {
        if let Some(lock) = try_lock(&dir.join("lock"))? {
            return Ok(lock);
        }
        if Instant::now() > deadline {
            bail!(
                "{} is in use; stop the process that uses it, or choose another directory",
                dir.display()
            );
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    #[test]
    fn only_new_directories_get_the_mode() {
        let outer = tempfile::tempdir().unwrap();
        fs::set_permissions(outer.path(), Permissions::from_mode(PRIVATE)).unwrap();
        let inner = own_directory(&outer.path().join("a/b"), PASSABLE).unwrap();
        own_directory(outer.path(), PASSABLE).unwrap();
        assert_eq!((mode(outer.path()), mode(&inner)), (PRIVATE, PASSABLE));
        assert!(!anyone_can_enter(&inner));
    }

    #[test]
    fn a_directory_that_anyone_can_write_to_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        fs::set_permissions(dir.path(), Permissions::from_mode(0o777)).unwrap();
        let error = own_directory(dir.path(), PRIVATE).unwrap_err();
        assert!(error.to_string().contains("anyone can write"), "{error}");
    }

    #[tokio::test]
    async fn a_directory_has_one_claimant_at_a_time() {
        let dir = tempfile::tempdir().unwrap();
        let first = claim(dir.path()).await.unwrap();
        let error = claim(dir.path()).await.unwrap_err();
        assert!(error.to_string().contains("in use"), "{error}");
        drop(first);
        claim(dir.path()).await.unwrap();
    }
}
