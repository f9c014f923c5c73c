//! Converts between what `tofu` and the bridge take and give, by `tofu providers schema -json`.
//! It shares no code with the bridge, so that a fault there cannot cancel itself out.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use crate::case::{Case, Suite};

pub struct Shapes {
    pub provider: Shape,
    by_address: BTreeMap<String, Shape>,
}

pub enum Shape {
    /// A primitive or a dynamic value.
    Leaf,
    List(Box<Self>),
    Set(Box<Self>),
    Map(Box<Self>),
    /// A list or set block of at most one: an array in state, and an object elsewhere.
    One(Box<Self>),
    Block(Vec<Field>),
    /// A value of an object type. `tofu` wants all of its fields spelled out.
    Object(Vec<Field>),
}

pub struct Field {
    name: String,
    camel: String,
    secret: bool,
    shape: Shape,
}

impl Shapes {
    /// Parses only the types that the suite uses: a large plugin has thousands.
    pub fn parse(json: &str, suite: &Suite) -> Result<Self> {
        #[derive(Deserialize)]
        struct Document<'a> {
            #[serde(borrow)]
            provider_schemas: BTreeMap<&'a str, Plugin<'a>>,
        }
        #[derive(Deserialize)]
        struct Plugin<'a> {
            provider: Value,
            #[serde(borrow, default)]
            resource_schemas: BTreeMap<&'a str, &'a RawValue>,
            #[serde(borrow, default)]
            data_source_schemas: BTreeMap<&'a str, &'a RawValue>,
        }

        let mut document: Document = serde_json::from_str(json)?;
        let (_, plugin) = document.provider_schemas.pop_first().context("no schema")?;
        let mut by_address = BTreeMap::new();
        for case in &suite.cases {
            let schemas = if case.is_data_source() {
                &plugin.data_source_schemas
            } else {
                &plugin.resource_schemas
            };
            let schema = schemas.get(case.type_name.as_str());
            let schema = schema.with_context(|| format!("no type for {}", case.address()))?;
            let schema: Value = serde_json::from_str(schema.get())?;
            by_address.insert(case.address(), Shape::of_block(&schema["block"]));
        }
        Ok(Self {
            provider: Shape::of_block(&plugin.provider["block"]),
            by_address,
        })
    }

    pub fn of(&self, case: &Case) -> &Shape {
        &self.by_address[&case.address()]
    }
}

impl Field {
    fn new(name: &str, shape: Shape) -> Self {
        let mut words = name.split('_');
        let mut camel = words.next().unwrap().to_owned();
        camel.extend(words.map(capitalized));
        Self {
            name: name.to_owned(),
            camel,
            secret: false,
            shape,
        }
    }
}

pub fn capitalized(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn is_blank(value: &Value) -> bool {
    [json!(null), json!(""), json!([]), json!({})].contains(value)
}

fn field<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    fields.iter().find(|f| f.name == name || f.camel == name)
}

impl Shape {
    fn of_block(block: &Value) -> Self {
        let attributes = entries(&block["attributes"]).map(|(name, attribute)| {
            let shape = match attribute.get("nested_type") {
                Some(nested) => Self::of_block(nested).nested(&nested["nesting_mode"]),
                None => Self::of_type(&attribute["type"]),
            };
            Field {
                secret: attribute["sensitive"] == true || attribute["write_only"] == true,
                ..Field::new(name, shape)
            }
        });
        let blocks = entries(&block["block_types"]).map(|(name, nested)| {
            let shape = match Self::of_block(&nested["block"]).nested(&nested["nesting_mode"]) {
                Self::List(item) | Self::Set(item) if nested["max_items"] == 1 => Self::One(item),
                other => other,
            };
            Field::new(name, shape)
        });
        Self::Block(attributes.chain(blocks).collect())
    }

    fn of_type(type_: &Value) -> Self {
        match type_[0].as_str() {
            None => Self::Leaf,
            Some("object") => Self::Object(
                entries(&type_[1])
                    .map(|(name, type_)| Field::new(name, Self::of_type(type_)))
                    .collect(),
            ),
            Some(_) => Self::of_type(&type_[1]).nested(&type_[0]),
        }
    }

    fn nested(self, mode: &Value) -> Self {
        match mode.as_str().unwrap() {
            "list" => Self::List(self.into()),
            "set" => Self::Set(self.into()),
            "map" => Self::Map(self.into()),
            "single" | "group" => self,
            other => panic!("no case has met {other} before"),
        }
    }

    /// A case's config as the bridge's inputs.
    pub fn inputs(&self, config: &Value) -> Value {
        self.convert(config, true)
    }

    /// A case's config as `tofu` wants it.
    pub fn spelled_out(&self, config: &Value) -> Value {
        self.convert(config, false)
    }

    fn convert(&self, config: &Value, for_bridge: bool) -> Value {
        match (self, config) {
            (Self::Leaf, _) | (_, Value::Null) => config.clone(),
            (Self::One(item), _) => item.convert(config, for_bridge),
            (Self::List(item) | Self::Set(item), Value::Array(items)) => {
                items.iter().map(|v| item.convert(v, for_bridge)).collect()
            }
            (Self::Map(item), Value::Object(given)) => (given.iter())
                .map(|(key, value)| (key.clone(), item.convert(value, for_bridge)))
                .collect(),
            (Self::Block(fields) | Self::Object(fields), Value::Object(given)) => {
                let mut object = Map::new();
                if matches!(self, Self::Object(_)) && !for_bridge {
                    object.extend(fields.iter().map(|f| (f.name.clone(), Value::Null)));
                }
                for (name, value) in given {
                    let field = field(fields, name).unwrap_or_else(|| panic!("no field {name}"));
                    let name = if for_bridge { &field.camel } else { name };
                    object.insert(name.clone(), field.shape.convert(value, for_bridge));
                }
                object.into()
            }
            _ => panic!("{config} does not fit the schema"),
        }
    }

    /// The top-level inputs that can only come from Secrets.
    pub fn secret_inputs(&self) -> impl Iterator<Item = &str> {
        let Self::Block(fields) = self else {
            panic!("a resource is a block")
        };
        let secrets = fields.iter().filter(|field| field.secret);
        secrets.map(|field| field.camel.as_str())
    }

    /// The outputs that a state should give. What is secret goes to `secrets` by its path, and
    /// so does each entry of a secret map.
    pub fn outputs(&self, state: &Value, path: &str, secrets: &mut Map<String, Value>) -> Value {
        let below = |step: &str| format!("{path}.{step}").trim_start_matches('.').to_owned();
        match (self, state) {
            (Self::One(item), _) => item.outputs(&state[0], path, secrets),
            (Self::List(item) | Self::Set(item), Value::Array(items)) => (items.iter().enumerate())
                .map(|(index, value)| item.outputs(value, &below(&index.to_string()), secrets))
                .collect(),
            (Self::Map(item), Value::Object(values)) => (values.iter())
                .map(|(key, value)| (key.clone(), item.outputs(value, &below(key), secrets)))
                .collect(),
            (Self::Block(fields) | Self::Object(fields), Value::Object(_)) => {
                let mut object = Map::new();
                for field in fields {
                    let (value, path) = (&state[&field.name], below(&field.camel));
                    if !field.secret {
                        let value = field.shape.outputs(value, &path, secrets);
                        object.insert(field.camel.clone(), value);
                    } else if !is_blank(value) {
                        let members = entries(value).filter(|(_, member)| !is_blank(member));
                        secrets.extend(members.map(|(k, v)| (format!("{path}.{k}"), v.clone())));
                        secrets.insert(path, value.clone());
                    }
                }
                object.retain(|_, value| !value.is_null());
                object.into()
            }
            // State wraps a dynamic value with its type.
            (Self::Leaf, Value::Object(_)) => state["value"].clone(),
            _ => state.clone(),
        }
    }

    /// Puts the sets in a state or in outputs in one order.
    pub fn sort_sets(&self, value: &mut Value) {
        match (self, value) {
            (Self::List(item) | Self::Set(item) | Self::One(item), Value::Array(items)) => {
                for value in items.iter_mut() {
                    item.sort_sets(value);
                    value.sort_all_objects();
                }
                if matches!(self, Self::Set(_)) {
                    items.sort_by_cached_key(Value::to_string);
                }
            }
            (Self::One(item), value) => item.sort_sets(value),
            (Self::Map(item), Value::Object(values)) => {
                values.values_mut().for_each(|value| item.sort_sets(value));
            }
            (Self::Block(fields) | Self::Object(fields), Value::Object(values)) => {
                for (name, value) in values {
                    if let Some(field) = field(fields, name) {
                        field.shape.sort_sets(value);
                    }
                }
            }
            _ => {}
        }
    }
}
