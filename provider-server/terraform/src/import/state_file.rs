//! Reads a Terraform state file.

use serde::Deserialize;
use serde_json::{Value as Json, value::RawValue};

use crate::{state::Stored, value::Step};

const FORMAT: u64 = 4;
const OLD: &str = "it was last written by a very old Terraform; apply once with a current one";
const PULL: &str = "use the output of `tofu state pull` or `terraform state pull`";

/// Why text is not a state file that can be imported. It quotes none of that text.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadStateFile(String);

/// The resources in a state file.
pub struct StateFile {
    /// Those that can be adopted.
    pub resources: Vec<Resource>,
    /// The address of each one that leaves nothing to adopt, and why.
    pub skipped: Vec<(String, &'static str)>,
    /// The address of each one that should be adopted but cannot be read, and the remedy.
    pub unreadable: Vec<(String, &'static str)>,
}

/// Why an instance gives no [`Resource`].
enum LeftOut {
    NothingToAdopt(&'static str),
    TooOld,
}

/// One instance of a resource.
pub struct Resource {
    /// Such as `module.db.random_password.admin["a"]`.
    pub address: String,
    /// The parts of the address that its author chose: modules, name and key.
    pub labels: Vec<String>,
    /// The plugin's source, `host/namespace/name`.
    pub plugin: String,
    /// Tells this state from any other, which may have the same addresses.
    pub lineage: String,
    /// The module that has its provider block, such as `module.db`. None is the root.
    pub provider_module: Option<String>,
    /// The alias of its provider block, if it has one.
    pub alias: Option<String>,
    pub(super) stored: Stored,
    /// The values that Terraform knows to be secret, also where the schema does not.
    pub(super) sensitive: Vec<Vec<Step>>,
}

#[derive(Deserialize)]
struct Header {
    version: Option<u64>,
    encryption_version: Option<Json>,
}

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    lineage: String,
    #[serde(default)]
    resources: Vec<Declared>,
}

#[derive(Deserialize)]
struct Declared {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    type_name: String,
    name: String,
    #[serde(default)]
    provider: String,
    #[serde(default)]
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    index_key: Option<Json>,
    status: Option<String>,
    deposed: Option<String>,
    /// Set here when the provider block has `for_each`.
    provider: Option<String>,
    #[serde(default)]
    schema_version: i64,
    attributes: Option<Box<RawValue>>,
    sensitive_attributes: Option<Vec<Vec<Json>>>,
    #[serde(default)]
    private: String,
}

impl StateFile {
    /// Reads format 4, which Terraform has written since 0.12, and OpenTofu always.
    pub fn parse(text: &str) -> Result<Self, BadStateFile> {
        // serde's own message would quote values.
        let unreadable = |error: serde_json::Error| {
            let what = if error.is_eof() {
                "it ends too early"
            } else {
                "it is not a state file"
            };
            BadStateFile(format!(
                "{what} (line {}, column {}); {PULL}",
                error.line(),
                error.column()
            ))
        };
        let header: Header = serde_json::from_str(text).map_err(unreadable)?;
        let fault = match (header.encryption_version, header.version) {
            (Some(_), _) => format!("it is encrypted; {PULL}"),
            (_, None) => format!("it has no `version`, so it is not a state file; {PULL}"),
            (_, Some(FORMAT)) => {
                let file: File = serde_json::from_str(text).map_err(unreadable)?;
                return Ok(Self::of(file));
            }
            (_, Some(other)) => {
                format!("it has format {other}, and only {FORMAT} can be read; {PULL}")
            }
        };
        Err(BadStateFile(fault))
    }

    fn of(file: File) -> Self {
        let (mut resources, mut skipped, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
        for mut declared in file.resources {
            for instance in std::mem::take(&mut declared.instances) {
                let address = declared.address(&instance);
                match declared.resource(instance, &file.lineage) {
                    Ok(resource) => resources.push(resource),
                    Err(LeftOut::NothingToAdopt(why)) => skipped.push((address, why)),
                    Err(LeftOut::TooOld) => unreadable.push((address, OLD)),
                }
            }
        }
        Self {
            resources,
            skipped,
            unreadable,
        }
    }
}

impl Declared {
    fn address(&self, instance: &Instance) -> String {
        let module = self.module.as_ref().map(|module| format!("{module}."));
        let mode = (self.mode != "managed").then(|| format!("{}.", self.mode));
        let key = instance.index_key.as_ref().map(|key| format!("[{key}]"));
        let [module, mode, key] = [module, mode, key].map(Option::unwrap_or_default);
        format!("{module}{mode}{}.{}{key}", self.type_name, self.name)
    }

    fn resource(&self, instance: Instance, lineage: &str) -> Result<Resource, LeftOut> {
        use LeftOut::{NothingToAdopt, TooOld};
        if self.mode != "managed" {
            return Err(NothingToAdopt("it is a data source, which owns nothing"));
        }
        if instance.deposed.is_some() {
            return Err(NothingToAdopt(
                "it is a deposed copy; let Terraform destroy it",
            ));
        }
        // `module.a.provider["host/namespace/name"].alias`
        let provider = instance.provider.as_ref().unwrap_or(&self.provider);
        let (module, source) = provider.split_once("provider[\"").ok_or(TooOld)?;
        let (plugin, alias) = source.split_once("\"]").ok_or(TooOld)?;
        if plugin.ends_with("/builtin/terraform") {
            return Err(NothingToAdopt(
                "it is built into Terraform, and has no plugin",
            ));
        }

        let modules = self.module.iter().flat_map(|path| path.split("module."));
        let labels = (modules.chain([&*self.name]).map(str::to_owned))
            .chain(instance.index_key.iter().map(Json::to_string));
        let marked = instance.sensitive_attributes.iter().flatten();
        Ok(Resource {
            address: self.address(&instance),
            labels: labels.filter(|label| !label.is_empty()).collect(),
            plugin: plugin.to_owned(),
            lineage: lineage.to_owned(),
            provider_module: module.strip_suffix('.').map(str::to_owned),
            alias: alias.strip_prefix('.').map(str::to_owned),
            sensitive: marked
                .map(|path| path.iter().map_while(step).collect())
                .collect(),
            stored: Stored {
                type_name: self.type_name.clone(),
                schema_version: instance.schema_version,
                attributes: instance.attributes.ok_or(TooOld)?,
                private: instance.private,
                tainted: instance.status.as_deref() == Some("tainted"),
                name: None,
                offered: true,
            },
        })
    }
}

/// `{"type": "get_attr", "value": "a"}`, or an index, whose value has a type beside it.
fn step(json: &Json) -> Option<Step> {
    match json["value"].get("value").unwrap_or(&json["value"]) {
        Json::String(name) => Some(Step::Name(name.clone())),
        index => Some(Step::Index(index.as_u64()?.try_into().ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn instances_keep_their_address_alias_and_marks() {
        let provider = r#"module.db.provider["example.test/a/x"].west"#;
        let marks = json!([[
            {"type": "get_attr", "value": "tags"},
            {"type": "index", "value": {"value": "k", "type": "string"}},
        ]]);
        let text = json!({"version": 4, "lineage": "7c1e", "resources": [
            {"module": "module.db", "mode": "managed", "type": "x_y", "name": "n", "provider": provider,
             "instances": [
                {"index_key": "a", "status": "tainted", "attributes": {}, "sensitive_attributes": marks},
                {"index_key": "a", "deposed": "00000001", "attributes": {}},
            ]},
            {"mode": "data", "type": "x_y", "name": "n", "provider": provider, "instances": [{}]},
            {"mode": "managed", "type": "x_y", "name": "old", "provider": "provider.x", "instances": [{}]},
        ]});
        let file = StateFile::parse(&text.to_string()).unwrap();
        let [only] = &file.resources[..] else {
            panic!()
        };
        assert_eq!(only.address, r#"module.db.x_y.n["a"]"#);
        assert_eq!(
            (&*only.plugin, only.alias.as_deref()),
            ("example.test/a/x", Some("west"))
        );
        assert_eq!(
            only.sensitive,
            [[Step::Name("tags".into()), Step::Name("k".into())]]
        );
        assert!(only.stored.tainted);
        assert_eq!(only.lineage, "7c1e");
        assert_eq!(only.provider_module.as_deref(), Some("module.db"));
        assert_eq!(file.unreadable, [("x_y.old".to_owned(), OLD)]);
        let skipped: Vec<_> = file.skipped.iter().map(|(address, _)| address).collect();
        assert_eq!(skipped, [r#"module.db.x_y.n["a"]"#, "data.x_y.n"]);
    }

    #[test]
    fn other_files_are_refused_by_cause_and_unquoted() {
        for (text, says) in [
            ("", "ends too early"),
            (r#"{"version": 4, "resources": [{"mode"#, "ends too early"),
            (
                r#"{"version": 4, "resources": "hunter2"}"#,
                "not a state file",
            ),
            (r#"{"version": 3}"#, "format 3"),
            (r#"{"format_version": "1.0", "values": {}}"#, "no `version`"),
            (
                r#"{"encrypted_data": "x", "encryption_version": "v0"}"#,
                "encrypted",
            ),
        ] {
            let fault = StateFile::parse(text).err().unwrap().to_string();
            assert!(
                fault.contains(says) && !fault.contains("hunter2"),
                "{fault}"
            );
        }
    }
}
