//! Reads a schema from the plugin's messages.

use std::collections::HashMap;

use prost::Message;

use super::{Field, Role, Schema, Shape, names};
use crate::{
    plugin::Protocol,
    value::{Malformed, Type},
    wire::{self, schema::NestingMode},
};

const MAX_DEPTH: usize = 48;

pub(super) fn schema(bytes: &[u8], protocol: Protocol) -> Result<Schema, Malformed> {
    let schema: wire::Schema = message(bytes)?;
    let block = schema.block.unwrap_or_default();
    let root = Reader { protocol, depth: 0 }.object(&block.attributes, &block.block_types)?;
    Ok(Schema {
        version: schema.version,
        description: described(&block.description, block.deprecated),
        ty: root.to_type(),
        root,
    })
}

fn message<T: Message + Default>(bytes: &[u8]) -> Result<T, Malformed> {
    T::decode(bytes).map_err(|error| Malformed(error.to_string()))
}

fn described(description: &str, deprecated: bool) -> String {
    let note = if deprecated { "Deprecated. " } else { "" };
    format!("{note}{}", description.trim()).trim().to_owned()
}

#[derive(Clone, Copy)]
struct Reader {
    protocol: Protocol,
    depth: usize,
}

impl Reader {
    fn object(
        mut self,
        attributes: &[Vec<u8>],
        blocks: &[wire::schema::NestedBlock],
    ) -> Result<Shape, Malformed> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Malformed(format!("it nests more than {MAX_DEPTH} deep")));
        }
        let attributes = attributes.iter().map(|bytes| self.attribute(bytes));
        let blocks = blocks.iter().map(|block| self.block(block));
        Ok(object(attributes.chain(blocks).collect::<Result<_, _>>()?))
    }

    fn attribute(self, bytes: &[u8]) -> Result<Field, Malformed> {
        let attribute: wire::schema::Attribute = message(bytes)?;
        let (nested, write_only) = match self.protocol {
            Protocol::V5 => (None, message::<wire::schema::Attribute5>(bytes)?.write_only),
            Protocol::V6 => {
                let more: wire::schema::Attribute6 = message(bytes)?;
                (more.nested_type, more.write_only)
            }
        };
        let (role, shape) = match nested {
            Some(nested) => {
                let inner = self.object(&nested.attributes, &[])?;
                (Role::Nested, nest(nested.nesting(), inner)?)
            }
            None => (Role::Attribute, plain(Type::parse(&attribute.r#type)?)),
        };
        Ok(Field {
            description: described(&attribute.description, attribute.deprecated),
            settable: attribute.required || attribute.optional,
            required: attribute.required,
            computed: attribute.computed,
            sensitive: attribute.sensitive,
            deprecated: attribute.deprecated,
            write_only,
            ..optional(attribute.name, role, shape)
        })
    }

    fn block(self, nested: &wire::schema::NestedBlock) -> Result<Field, Malformed> {
        let empty = wire::schema::Block::default();
        let block = nested.block.as_ref().unwrap_or(&empty);
        let inner = self.object(&block.attributes, &block.block_types)?;
        let role = match nested.nesting() {
            NestingMode::Group => Role::Group,
            _ => Role::Block,
        };
        let shape = nest(nested.nesting(), inner)?;
        Ok(Field {
            description: described(&block.description, block.deprecated),
            required: nested.min_items > 0,
            deprecated: block.deprecated,
            min_items: nested.min_items.try_into().unwrap_or_default(),
            max_items: nested.max_items.try_into().ok().filter(|max| *max > 0),
            ..optional(nested.type_name.clone(), role, shape)
        })
    }
}

fn nest(mode: NestingMode, inner: Shape) -> Result<Shape, Malformed> {
    Ok(match mode {
        NestingMode::Single | NestingMode::Group => inner,
        NestingMode::List => Shape::List(Box::new(inner)),
        NestingMode::Set => Shape::Set(Box::new(inner)),
        NestingMode::Map => Shape::Map(Box::new(inner)),
        NestingMode::Invalid => return Err(Malformed("it has an unknown way to nest".into())),
    })
}

fn plain(ty: Type) -> Shape {
    match ty {
        Type::Bool => Shape::Bool,
        Type::Number => Shape::Number,
        Type::String => Shape::String,
        Type::Dynamic => Shape::Dynamic,
        Type::List(item) => Shape::List(Box::new(plain(*item))),
        Type::Set(item) => Shape::Set(Box::new(plain(*item))),
        Type::Map(item) => Shape::Map(Box::new(plain(*item))),
        Type::Tuple(items) => Shape::Tuple(items.into_iter().map(plain).collect()),
        Type::Object(members) => {
            let field = |(name, ty)| optional(name, Role::Attribute, plain(ty));
            object(members.into_iter().map(field).collect())
        }
    }
}

fn optional(name: String, role: Role, shape: Shape) -> Field {
    Field {
        key: names::camel_case(&name),
        name,
        description: String::new(),
        role,
        shape,
        settable: true,
        required: false,
        computed: false,
        sensitive: false,
        write_only: false,
        deprecated: false,
        min_items: 0,
        max_items: None,
    }
}

/// Fields that would share a key, like `ip_4` and `ip4`, keep Terraform's names.
fn object(mut fields: Vec<Field>) -> Shape {
    fields.sort_by(|a, b| a.name.cmp(&b.name));
    let mut uses: HashMap<String, usize> = HashMap::new();
    for field in &fields {
        *uses.entry(field.key.clone()).or_default() += 1;
    }
    for field in &mut fields {
        if uses[&field.key] > 1 {
            field.key.clone_from(&field.name);
        }
    }
    Shape::Object(fields)
}
