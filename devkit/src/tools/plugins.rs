//! conda-forge's builds of Terraform providers.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::{Environment, install, own_copy};

/// The plugins that the kit pins, as name and version.
pub const TERRAFORM_PLUGINS: [(&str, &str); 15] = [
    ("aws", "6.46.0"),
    ("azurerm", "4.74.0"),
    ("external", "2.4.0"),
    ("google", "7.33.0"),
    ("helm", "3.1.2"),
    ("http", "3.6.0"),
    ("kubernetes", "3.1.0"),
    ("local", "2.9.0"),
    ("null", "3.3.0"),
    ("postgresql", "1.26.0"),
    ("random", "3.9.0"),
    ("restapi", "3.0.0"),
    ("time", "0.14.0"),
    ("tls", "4.3.0"),
    ("vault", "5.9.0"),
];

/// The path of `terraform-provider-NAME`, after installing it if need be. A plugin that is not in
/// [`TERRAFORM_PLUGINS`] stays at the version that was newest when it was first asked for.
///
/// `WINDLASS_TERRAFORM_PROVIDER_NAME` names a user's own copy.
pub async fn terraform_plugin(name: &str) -> Result<PathBuf> {
    ensure!(
        is_plugin_name(name),
        "{name:?} is not the name of a plugin; use up to 63 lower-case letters, digits and inner hyphens, as in \"random\""
    );
    let package = format!("terraform-provider-{name}");
    if let Some(own) = own_copy(&package)? {
        return Ok(own);
    }
    let spec = match TERRAFORM_PLUGINS.iter().find(|(known, _)| *known == name) {
        Some((_, version)) => format!("{package}=={version}"),
        None => package.clone(),
    };
    let prefix = install(&package, &Environment::new(&package, &[&spec])).await?;

    // The folders above it vary with the package's age.
    let files = WalkDir::new(&prefix).sort_by_file_name().into_iter();
    files
        .filter_map(Result::ok)
        .find(|entry| is_program(entry, &package))
        .map(DirEntry::into_path)
        .with_context(|| format!("{} holds no program {package}", prefix.display()))
}

fn is_plugin_name(name: &str) -> bool {
    let word = |word: &str| {
        !word.is_empty() && word.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9'))
    };
    name.len() <= 63 && name.split('-').all(word)
}

fn is_program(entry: &DirEntry, package: &str) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.file_type().is_file() && name.split('_').next() == Some(package)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_name_cannot_be_a_path_or_a_package_pattern() {
        let long = "a".repeat(64);
        for name in ["", "../x", "aws==1", "a*", "AWS", "a b", "-a", "a.b", &long] {
            let error = terraform_plugin(name).await.unwrap_err().to_string();
            assert!(error.contains("not the name of a plugin"), "{error}");
        }
    }
}
