//! The flags that say where Terraform plugins come from.

use std::path::PathBuf;

use anyhow::{Context, Result};
use windlass_terraform::registry::{self, Checksum, Host, Request, Source, Version};

#[derive(clap::Args)]
pub struct Download {
    /// The registry of a plugin whose source names none. There is no default.
    #[arg(long, env = "WINDLASS_TERRAFORM_REGISTRY", value_name = "HOST")]
    registry: Option<Host>,

    /// A network mirror to ask instead of a plugin's registry.
    // Text, because clap would quote a URL that is refused for holding a password.
    #[arg(
        long,
        env = "WINDLASS_TERRAFORM_MIRROR",
        hide_env_values = true,
        value_name = "URL"
    )]
    mirror: Option<String>,

    /// Where downloaded plugins are kept. The default is `plugins` in WINDLASS_CACHE_DIR, or else
    /// in ~/.cache/windlass.
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

impl Download {
    /// The path of a plugin's program, after downloading it if need be.
    pub async fn install(
        &self,
        source: &Source,
        version: &Version,
        checksums: &[Checksum],
    ) -> Result<PathBuf> {
        let mut request = Request::new(source.clone(), version.clone(), self.cache()?);
        let mirror = self.mirror.as_deref().map(str::parse);
        request.mirror = mirror.transpose().context("--mirror")?;
        request.registry.clone_from(&self.registry);
        request.checksums = checksums.to_vec();
        Box::pin(registry::install(&request))
            .await
            .with_context(|| format!("cannot install {source} {version}"))
    }

    fn cache(&self) -> Result<PathBuf> {
        let usual = || {
            let own = std::env::var_os("WINDLASS_CACHE_DIR").filter(|value| !value.is_empty());
            let root = own.map(PathBuf::from);
            let root = root.or_else(|| Some(dirs::cache_dir()?.join("windlass")))?;
            Some(root.join("plugins"))
        };
        let cache = self.cache_dir.clone().or_else(usual);
        cache.context("this user has no cache directory; pass --cache-dir")
    }
}
