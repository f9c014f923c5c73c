//! Schemas, and their form on the wire. Types are written in Terraform's own JSON.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::{Map, Value, json};
pub use windlass_terraform::wire::schema::NestingMode as Nesting;
use windlass_terraform::wire::{self, schema};

/// All that a plugin declares.
#[derive(Clone)]
pub struct Schemas {
    pub protocol: u8,
    pub provider: Vec<Field>,
    pub resources: BTreeMap<String, Vec<Field>>,
    /// The schema version of every resource type.
    pub version: i64,
    pub plan_destroy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Required,
    Optional,
    Computed,
    OptionalComputed,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Plain(Value),
    /// A nested attribute, which only protocol 6 has.
    Nested(Nesting, Vec<Field>),
    Block(Nesting, Vec<Field>),
}

/// An attribute or a block.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub shape: Shape,
    pub mode: Mode,
    pub at_most_one: bool,
    pub sensitive: bool,
    pub write_only: bool,
}

impl Field {
    pub fn new(name: &str, shape: Shape) -> Self {
        Self {
            name: name.into(),
            shape,
            mode: Mode::Optional,
            at_most_one: false,
            sensitive: false,
            write_only: false,
        }
    }

    pub fn typed(name: &str, of: Value) -> Self {
        Self::new(name, Shape::Plain(of))
    }

    pub fn string(name: &str) -> Self {
        Self::typed(name, json!("string"))
    }

    pub fn block(name: &str, nesting: Nesting, fields: Vec<Self>) -> Self {
        Self::new(name, Shape::Block(nesting, fields))
    }

    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    pub fn at_most_one(mut self) -> Self {
        self.at_most_one = true;
        self
    }

    pub fn sensitive(mut self) -> Self {
        self.sensitive = true;
        self
    }

    pub fn write_only(mut self) -> Self {
        self.write_only = true;
        self
    }

    pub fn is_computed(&self) -> bool {
        matches!(self.mode, Mode::Computed | Mode::OptionalComputed)
    }

    pub fn value_type(&self) -> Value {
        match &self.shape {
            Shape::Plain(of) => of.clone(),
            Shape::Nested(nesting, fields) | Shape::Block(nesting, fields) => match nesting {
                Nesting::List => json!(["list", object_type(fields)]),
                Nesting::Set => json!(["set", object_type(fields)]),
                Nesting::Map => json!(["map", object_type(fields)]),
                _ => object_type(fields),
            },
        }
    }
}

pub fn object_type(fields: &[Field]) -> Value {
    let types = fields.iter().map(|f| (f.name.clone(), f.value_type()));
    json!(["object", types.collect::<Map<_, _>>()])
}

impl Schemas {
    pub fn to_wire(&self) -> wire::get_provider_schema::Response {
        let encode = |fields: &[Field], version| {
            let block = Some(self.block(fields));
            wire::Schema { version, block }.encode_to_vec()
        };
        let resources = self.resources.iter();
        wire::get_provider_schema::Response {
            provider: encode(&self.provider, 0),
            resource_schemas: resources
                .map(|(name, fields)| (name.clone(), encode(fields, self.version)))
                .collect(),
            server_capabilities: Some(wire::ServerCapabilities {
                plan_destroy: self.plan_destroy,
            }),
            ..Default::default()
        }
    }

    fn block(&self, fields: &[Field]) -> schema::Block {
        let mut block = schema::Block::default();
        for field in fields {
            match &field.shape {
                Shape::Block(nesting, inner) => block.block_types.push(schema::NestedBlock {
                    type_name: field.name.clone(),
                    block: Some(self.block(inner)),
                    nesting: (*nesting).into(),
                    min_items: 0,
                    max_items: field.at_most_one.into(),
                }),
                _ => block.attributes.push(self.attribute(field)),
            }
        }
        block
    }

    /// Two messages, one after the other, decode as one with the fields of both.
    fn attribute(&self, field: &Field) -> Vec<u8> {
        let mut common = schema::Attribute {
            name: field.name.clone(),
            required: field.mode == Mode::Required,
            optional: matches!(field.mode, Mode::Optional | Mode::OptionalComputed),
            computed: field.is_computed(),
            sensitive: field.sensitive,
            ..Default::default()
        };
        let (mut nested_type, write_only) = (None, field.write_only);
        if let Shape::Nested(nesting, inner) = &field.shape {
            assert_eq!(self.protocol, 6);
            nested_type = Some(schema::Object {
                attributes: inner.iter().map(|field| self.attribute(field)).collect(),
                nesting: (*nesting).into(),
            });
        } else {
            common.r#type = field.value_type().to_string().into();
        }
        let own = match self.protocol {
            5 => schema::Attribute5 { write_only }.encode_to_vec(),
            _ => schema::Attribute6 {
                nested_type,
                write_only,
            }
            .encode_to_vec(),
        };
        [common.encode_to_vec(), own].concat()
    }
}
