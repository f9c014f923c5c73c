//! `--from-state`: adopts the resources of a Terraform state file.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use windlass_sdk::untyped::Provider;
use windlass_terraform::{
    Bridge, Options,
    import::{Resource, StateFile},
};

use super::{
    Args,
    names::{self, Wish},
    objects::{self, Names},
    output::{self, Destination},
    plugins,
};
use crate::terminal;

const MAX_STATE_BYTES: u64 = 512 << 20;
const DEFAULT: &str = "default";

/// False if some resource was left out.
pub async fn import(file: &Path, args: &Args) -> Result<bool> {
    let state = (super::config::read_text(file, MAX_STATE_BYTES))
        .and_then(|text| Ok(StateFile::parse(&text)?))
        .with_context(|| format!("cannot import {}", file.display()))?;
    let destination = Destination::choose(args.out.as_deref(), true)?;
    for (address, why) in &state.skipped {
        terminal::note(&format!("skipped {address}: {why}"));
    }
    for (address, why) in &state.unreadable {
        terminal::note(&format!("error: {address}: {why}"));
    }
    let total = state.resources.len() + state.unreadable.len();
    ensure!(total > 0, "{} has no resource to adopt", file.display());

    let prefix = args.prefix.as_deref();
    let configs = config_names(&state.resources, prefix);
    let mut by_plugin: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for pair in state
        .resources
        .iter()
        .zip(Names::of(&state.resources, prefix))
    {
        by_plugin.entry(&pair.0.plugin).or_default().push(pair);
    }
    let (mut adopted, mut needed) = (Vec::new(), BTreeSet::new());
    for (source, resources) in by_plugin {
        let start = async {
            let program = plugins::find(source, &args.plugins, file)?;
            anyhow::Ok(Bridge::start(Options::new(program)).await?)
        };
        let bridge = match start.await {
            Ok(bridge) => bridge,
            Err(error) => {
                let count = resources.len();
                terminal::note(&format!(
                    "error: {source}: {error:#} (resources left out: {count})"
                ));
                continue;
            }
        };
        let has_settings = has_settings(&bridge);
        for (resource, names) in resources {
            let block = block_of(resource);
            let config = Some(&*configs[&block]).filter(|name| has_settings && *name != DEFAULT);
            match objects::adopting(&bridge, resource, &args.namespace, &names, config).await {
                Ok(objects) => {
                    adopted.push(objects);
                    needed.extend(has_settings.then(|| (bridge.group(), &configs[&block], block)));
                }
                Err(error) => terminal::note(&format!("error: {}: {error:#}", resource.address)),
            }
        }
    }

    destination.write(&adopted)?;
    output::summarize(&adopted, total);
    if !needed.is_empty() {
        terminal::note("A state file has no provider blocks. Write a ProviderConfig for each:");
    }
    for (group, name, block) in needed {
        terminal::note(&format!("  {name} in {group}, for {block}"));
    }
    if !adopted.is_empty() {
        terminal::note(
            "Keep the Secrets out of Git. Once the objects are Ready, take the resources out of Terraform with `state rm`.",
        );
    }
    Ok(adopted.len() == total)
}

/// Without any, all of a plugin's provider blocks are alike and need no config.
fn has_settings(bridge: &Bridge) -> bool {
    let schema = bridge.describe().config_schema.unwrap_or_default();
    (schema["properties"].as_object()).is_some_and(|fields| !fields.is_empty())
}

/// The full address of the resource's provider block.
fn block_of(resource: &Resource) -> String {
    let module = resource
        .provider_module
        .as_ref()
        .map(|path| format!("{path}."));
    let alias = resource.alias.as_ref().map(|alias| format!(".{alias}"));
    let [module, alias] = [module, alias].map(Option::unwrap_or_default);
    format!("{module}provider[\"{}\"]{alias}", resource.plugin)
}

/// By provider block. Two blocks never share a config, as they may lead to different servers.
fn config_names(resources: &[Resource], prefix: Option<&str>) -> BTreeMap<String, String> {
    let blocks: BTreeMap<String, &Resource> = (resources
        .iter()
        .map(|resource| (block_of(resource), resource)))
    .collect();
    let wish = |(block, resource): (&String, &&Resource)| {
        let modules = (resource.provider_module.iter()).flat_map(|path| path.split("module."));
        let labels: Vec<&str> = modules.chain(resource.alias.as_deref()).collect();
        let text = match names::label(&labels.join("-")) {
            _ if labels.is_empty() => DEFAULT.into(),
            label if label == DEFAULT => format!("{DEFAULT}-named"),
            label => label,
        };
        Wish {
            // Plugins of one name are served in one group.
            among: resource
                .plugin
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .into(),
            text: names::prefixed(prefix, &text),
            identity: block.clone(),
        }
    };
    let names = names::grant(&blocks.iter().map(wish).collect::<Vec<_>>(), names::MAX_LEN);
    blocks.into_keys().zip(names).collect()
}
