//! Finds the plugin that a state file names. A state file does not say which version.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use walkdir::WalkDir;
use windlass_terraform::registry::{Platform, Source};

pub fn find(source: &str, given: &[PathBuf], state_file: &Path) -> Result<PathBuf> {
    // It becomes part of a path.
    let parsed: Source = source.parse()?;
    let prefix = format!("terraform-provider-{}", parsed.name());
    let is_it = |path: &PathBuf| {
        let name = path.file_name().and_then(|name| name.to_str());
        let rest = name.and_then(|name| name.strip_prefix(&prefix));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    };
    if let Some(program) = given.iter().find(|path| is_it(path)) {
        return Ok(program.clone());
    }

    let platform = Platform::current().to_string();
    for project in [state_file.parent().unwrap_or(state_file), Path::new(".")] {
        // VERSION/PLATFORM/PROGRAM, where PLATFORM may link to a shared cache.
        let versions = project.join(".terraform/providers").join(source);
        let files = WalkDir::new(&versions)
            .follow_links(true)
            .min_depth(3)
            .max_depth(3);
        let programs: Vec<PathBuf> = (files.into_iter().flatten())
            .map(walkdir::DirEntry::into_path)
            .filter(|path| is_it(path) && path.parent().is_some_and(|dir| dir.ends_with(&platform)))
            .collect();
        match &programs[..] {
            [] => {}
            [program] => return Ok(program.clone()),
            _ => bail!(
                "{} has several versions; name the one in .terraform.lock.hcl with --plugin",
                versions.display()
            ),
        }
    }
    bail!(
        "the plugin {source} was not found; run `tofu init` or `terraform init` beside the state \
         file, or add --plugin with the path of {prefix}"
    )
}
