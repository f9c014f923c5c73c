//! Where the server's files are, and who runs it.
//!
//! PostgreSQL refuses to run as root, so root runs it as `nobody`, who must be able to reach the
//! files. If the state directory is closed to others, as anything under /root is, the files go to
//! a new directory under /var/lib/windlass, and the state directory links to it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, geteuid};

use crate::files::{self, PASSABLE};

/// Only root can make this path.
const SYSTEM_STATE: &str = "/var/lib/windlass";

pub(super) struct Home {
    pub(super) path: PathBuf,
    /// The user and group to become, for root.
    account: Option<(u32, u32)>,
}

impl Home {
    pub(super) fn open(dir: &Path) -> Result<Self> {
        let account = geteuid().is_root().then(nobody).transpose()?;
        let link = dir.join("server");
        if account.is_some()
            && !link.is_symlink()
            && !link.exists()
            && !files::anyone_can_enter(dir)
        {
            let parent = files::own_directory(Path::new(SYSTEM_STATE), PASSABLE)?;
            let moved = tempfile::Builder::new()
                .prefix("postgresql-")
                .tempdir_in(parent)?;
            fs::set_permissions(moved.path(), Permissions::from_mode(PASSABLE))?;
            symlink(moved.keep(), &link)?;
        }
        ensure!(
            !link.is_symlink() || link.exists(),
            "the database files that {} links to are gone; remove the link to start with none",
            link.display()
        );
        let path = files::own_directory(&link, PASSABLE)?;
        ensure!(
            account.is_none() || files::anyone_can_enter(&path),
            "PostgreSQL runs as the user nobody, who cannot reach {}; move the directory",
            path.display()
        );
        Ok(Self { path, account })
    }

    /// A command that runs here, as the server's user.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.path).env_clear();
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("LC_ALL", "C");
        if let Some((user, group)) = self.account {
            command.uid(user).gid(group);
        }
        command
    }

    /// Gives a file or directory of ours to the server's user.
    pub(super) fn hand_over(&self, path: &Path) -> Result<()> {
        if let Some((user, group)) = self.account {
            chown(path, Some(user), Some(group))
                .with_context(|| format!("cannot give {} to the user nobody", path.display()))?;
        }
        Ok(())
    }
}

fn nobody() -> Result<(u32, u32)> {
    let user = User::from_name("nobody")?.context(
        "PostgreSQL does not run as root, and there is no user nobody; use another user",
    )?;
    Ok((user.uid.as_raw(), user.gid.as_raw()))
}

/// Removes the server's files, wherever they are.
pub(super) fn remove(dir: &Path) -> Result<()> {
    let link = dir.join("server");
    if let Ok(target) = fs::read_link(&link)
        && target.parent() == Path::new(SYSTEM_STATE).canonicalize().ok().as_deref()
    {
        files::remove_directory(&target)?;
    }
    files::remove_directory(&link)
}
