//! Writes the manifests, and says what is left to do.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{IsTerminal, Write, stdout},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::objects::Objects;
use crate::terminal;

const RESOURCES: &str = "resources.yaml";
const SECRETS: &str = "secrets.yaml";

pub enum Destination<'a> {
    Directory(&'a Path),
    Stdout,
}

impl<'a> Destination<'a> {
    pub fn choose(dir: Option<&'a Path>) -> Result<Self> {
        let Some(dir) = dir else {
            ensure!(
                !stdout().is_terminal(),
                "the manifests hold secrets, so they are not shown; add --out DIR, or redirect them"
            );
            return Ok(Self::Stdout);
        };
        for path in [RESOURCES, SECRETS].map(|file| dir.join(file)) {
            ensure!(
                !path.exists(),
                "{} exists; remove it, or choose another --out",
                path.display()
            );
        }
        Ok(Self::Directory(dir))
    }

    pub fn write(&self, adopted: &[Objects]) -> Result<()> {
        let (mut resources, mut secrets) = (String::new(), String::new());
        for objects in adopted {
            resources += &document(&objects.address, &objects.object)?;
            for secret in &objects.secrets {
                secrets += &document(&objects.address, secret)?;
            }
        }
        let Self::Directory(dir) = self else {
            return Ok(stdout().write_all((secrets + &resources).as_bytes())?);
        };
        for (name, mode, text) in [(SECRETS, 0o600, secrets), (RESOURCES, 0o666, resources)] {
            let path = dir.join(name);
            fs::create_dir_all(dir)
                .and_then(|()| {
                    File::options()
                        .write(true)
                        .create_new(true)
                        .mode(mode)
                        .open(&path)
                })
                .and_then(|mut file| file.write_all(text.as_bytes()))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

fn document(address: &str, object: &Value) -> Result<String> {
    // YAML also ends a comment at line separators that are not control characters.
    let comment = terminal::line(address).replace(['\u{2028}', '\u{2029}'], " ");
    Ok(format!(
        "---\n# {comment}\n{}",
        serde_saphyr::to_string(object)?
    ))
}

pub fn summarize(adopted: &[Objects], total: usize) {
    let mut needs: BTreeMap<&str, (BTreeSet<&str>, BTreeSet<&str>)> = BTreeMap::new();
    for objects in adopted {
        for warning in &objects.warnings {
            terminal::note(&format!("warning: {}: {warning}", objects.address));
        }
        let (kinds, configs) = needs.entry(&objects.group).or_default();
        kinds.insert(&objects.kind);
        configs.insert(objects.config.as_deref().unwrap_or("default"));
    }
    terminal::note(&format!(
        "Wrote manifests for {} of {total} resources.",
        adopted.len()
    ));
    for (group, (kinds, configs)) in needs {
        let [kinds, configs] = [kinds, configs].map(|names| Vec::from_iter(names).join(", "));
        terminal::note(&format!("  {group}: kinds [{kinds}], configs [{configs}]"));
    }
    if !adopted.is_empty() {
        terminal::note(
            "A state file has no provider blocks: write a ProviderConfig for each one that has settings.",
        );
        terminal::note(
            "Keep the Secrets out of Git. Once the objects are Ready, take the resources out of Terraform with `state rm`.",
        );
    }
}
