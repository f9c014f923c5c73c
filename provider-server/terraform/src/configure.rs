//! Makes a new plugin process ready for its config.

use serde_json::Value as Json;
use windlass_sdk::{Code, Error, Result};

use crate::{
    plugin::Plugin,
    resource::{Stage, capabilities, failure, packed},
    schema::{Catalog, Mode},
    scope::{AWS_ACCOUNT, AccountSource},
    user::{inputs, secrets::Secrets},
    value::{Value, msgpack},
    wire,
};

/// The release of Terraform's core that the bridge is tested against. Some plugins ask.
const CORE_VERSION: &str = "1.11.5";

/// All that a process with no config needs.
pub(crate) async fn prepare(plugin: &Plugin) -> Result<()> {
    plugin.schemas::<wire::Empty>().await.map(drop)
}

pub(crate) async fn configure(
    plugin: &Plugin,
    catalog: &Catalog,
    config: &Value,
    secrets: &Secrets,
) -> Result<()> {
    let check = |diagnostics: &[wire::Diagnostic], stage| {
        failure(diagnostics, stage, &catalog.config.root, secrets).map_or(Ok(()), Err)
    };
    let masked = |error| secrets.mask_error(&error);
    prepare(plugin).await?;
    let request = wire::validate_provider_config::Request {
        config: packed(config),
    };
    let answer = plugin.call(request).await.map_err(masked)?;
    check(&answer.diagnostics, Stage::Validate)?;
    let request = wire::configure_provider::Request {
        terraform_version: CORE_VERSION.into(),
        config: packed(config),
        client_capabilities: capabilities(),
    };
    let answer = plugin.call(request).await.map_err(masked)?;
    check(&answer.diagnostics, Stage::Configure)?;

    if *config.get(AWS_ACCOUNT.unless) != Value::Bool(true) {
        learn_account(plugin, catalog, &AWS_ACCOUNT, secrets)
            .await
            .map_err(|error| {
                let message = format!(
                    "its account cannot be found out: {}",
                    secrets.mask(error.message())
                );
                Error::new(Code::FailedPrecondition, message)
            })?;
    }
    Ok(())
}

async fn learn_account(
    plugin: &Plugin,
    catalog: &Catalog,
    source: &AccountSource,
    secrets: &Secrets,
) -> Result<()> {
    let Some(kind) = catalog.kind_of(Mode::Data, source.type_name) else {
        return Ok(());
    };
    let schema = &catalog.kind(kind)?.schema;
    let odd = |why: &dyn std::fmt::Display| {
        Error::new(Code::Internal, format!("{}: {why}", source.type_name))
    };
    let config = inputs::config(&schema.root, &Json::Null, &[]).map_err(|fault| odd(&fault))?;
    let request = wire::read_data_source::Request {
        type_name: source.type_name.into(),
        config: packed(&config),
        provider_meta: packed(&Value::Null).filter(|_| catalog.takes_provider_meta),
        client_capabilities: capabilities(),
    };
    let answer = plugin.call(request).await?;
    failure(&answer.diagnostics, Stage::Call, &schema.root, secrets).map_or(Ok(()), Err)?;
    let state = answer.state.unwrap_or_default();
    let state = msgpack::decode(&state.msgpack, &schema.ty).map_err(|fault| odd(&fault))?;
    let account = state
        .get(source.attribute)
        .as_str()
        .ok_or_else(|| odd(&"it names none"))?;
    plugin.account.get_or_init(|| account.into());
    Ok(())
}
