//! Has tofu plan every case in one run.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};
use tokio::process::Command;
use windlass_devkit::Tool;

use super::{cases::Case, spelling::hcl};
use crate::plugin::{Plugin, process::FOLDER};

const SOURCE: &str = "example.test/windlass/synthetic";

/// The action for each label. One with nothing to do has none.
pub async fn plan(plugin: &Plugin, cases: &[Case]) -> BTreeMap<String, String> {
    let folder = plugin.folder();
    let write = |name, text: String| fs::write(folder.join(name), text).unwrap();
    let path = json!(folder);
    write(
        "tofurc",
        format!("provider_installation {{\ndev_overrides {{\n{SOURCE:?} = {path}\n}}\n}}\n"),
    );
    let required = json!({"terraform": {"required_providers": {"synthetic": {"source": SOURCE}}}});
    write("providers.tf.json", required.to_string());
    write("main.tf", cases.iter().map(resource).collect());
    write("terraform.tfstate", state(cases).to_string());

    let output = Command::from(Tool::Tofu.command().await.unwrap())
        .args(["plan", "-json", "-input=false", "-lock=false"])
        .current_dir(folder)
        .env_clear()
        .env("TF_CLI_CONFIG_FILE", folder.join("tofurc"))
        .env("TF_DISABLE_PLUGIN_TLS", "1")
        .env("HOME", folder)
        .env(FOLDER, folder)
        .kill_on_drop(true)
        .output()
        .await
        .unwrap();
    let events = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let events: Vec<Value> = events.map(Result::unwrap).collect();
    let error = events.iter().find(|event| event["@level"] == "error");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{error:#?} {stderr}");

    let text = |value: &Value| value.as_str().unwrap().to_owned();
    events
        .iter()
        .filter(|event| event["type"] == "planned_change")
        .map(|event| &event["change"])
        .map(|change| {
            let label = text(&change["resource"]["resource_name"]);
            (label, text(&change["action"]))
        })
        .collect()
}

fn resource(case: &Case) -> String {
    let body = hcl(&case.fields, &case.config);
    format!("resource {} {} {{\n{body}}}\n", case.type_name, case.label)
}

fn state(cases: &[Case]) -> Value {
    let resource = |case: &Case| {
        json!({
            "mode": "managed",
            "type": case.type_name,
            "name": case.label,
            "provider": format!("provider[{SOURCE:?}]"),
            "instances": [{"schema_version": 0, "attributes": case.prior}],
        })
    };
    let existing = cases.iter().filter(|case| !case.prior.is_null());
    json!({
        "version": 4,
        "terraform_version": "1.11.5",
        "serial": 1,
        "lineage": "synthetic",
        "resources": existing.map(resource).collect::<Value>(),
    })
}
