//! A plugin's schemas. Blocks, nested attributes and types all become one tree of [`Shape`]s.

mod catalog;
mod json_schema;
pub(crate) mod names;
mod read;

pub(crate) use catalog::{Catalog, Kind, Mode};
pub(crate) use json_schema::{input_schema, kind_schema};

use crate::value::{Step, Type, Value};

/// The schema of a resource, a data source or the provider block.
pub(crate) struct Schema {
    pub version: i64,
    pub description: String,
    /// An object.
    pub root: Shape,
    pub ty: Type,
}

pub(crate) enum Shape {
    Bool,
    Number,
    String,
    Dynamic,
    List(Box<Shape>),
    Set(Box<Shape>),
    Map(Box<Shape>),
    Tuple(Vec<Shape>),
    /// Its fields are in the order of their names.
    Object(Vec<Field>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// An attribute with a plain type, or a member of such a type.
    Attribute,
    /// An attribute that has attributes of its own.
    Nested,
    Block,
    /// A block that is never null.
    Group,
}

pub(crate) struct Field {
    /// Terraform's name.
    pub name: String,
    /// The name that users write.
    pub key: String,
    pub description: String,
    pub role: Role,
    pub shape: Shape,
    /// Users may write it.
    pub settable: bool,
    pub required: bool,
    pub computed: bool,
    pub sensitive: bool,
    pub write_only: bool,
    pub deprecated: bool,
    pub min_items: usize,
    pub max_items: Option<usize>,
}

impl Shape {
    pub(crate) fn fields(&self) -> &[Field] {
        match self {
            Self::Object(fields) => fields,
            _ => &[],
        }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        let fields = self.fields();
        let found = fields.binary_search_by(|field| field.name.as_str().cmp(name));
        fields.get(found.ok()?)
    }

    /// The shape one step in. Nothing is known of what the schema lacks.
    pub(crate) fn child(&self, step: &Step) -> &Self {
        let child = match (self, step) {
            (Self::List(item) | Self::Set(item) | Self::Map(item), _) => Some(&**item),
            (Self::Tuple(items), Step::Index(index)) => items.get(*index),
            (_, Step::Name(name)) => self.field(name).map(|field| &field.shape),
            _ => None,
        };
        child.unwrap_or(&Self::Dynamic)
    }

    pub(crate) fn to_type(&self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Number => Type::Number,
            Self::String => Type::String,
            Self::Dynamic => Type::Dynamic,
            Self::List(item) => Type::List(Box::new(item.to_type())),
            Self::Set(item) => Type::Set(Box::new(item.to_type())),
            Self::Map(item) => Type::Map(Box::new(item.to_type())),
            Self::Tuple(items) => Type::Tuple(items.iter().map(Self::to_type).collect()),
            Self::Object(fields) => {
                let types = fields.iter().map(|f| (f.name.clone(), f.shape.to_type()));
                Type::Object(types.collect())
            }
        }
    }

    /// `value`, with each of its fields at every depth passed through `convert`, innermost first.
    pub(crate) fn map_fields(
        &self,
        value: &Value,
        convert: &impl Fn(&Field, Value) -> Value,
    ) -> Value {
        value.map_children(|step, child| {
            let child = self.child(&step).map_fields(child, convert);
            match &step {
                Step::Name(name) if let Some(field) = self.field(name) => convert(field, child),
                _ => child,
            }
        })
    }

    /// A plugin's state, made fit to keep: older plugins give null for a block that is absent, and
    /// no write-only value may be stored.
    pub(crate) fn tidy(&self, state: &Value) -> Value {
        self.map_fields(state, &|field, value| {
            if field.write_only || value == Value::Null {
                field.absent()
            } else {
                value
            }
        })
    }
}

impl Field {
    /// Its value in a config that leaves it out.
    pub(crate) fn absent(&self) -> Value {
        match (self.role, &self.shape) {
            (Role::Block, Shape::List(_)) => Value::List(Vec::new()),
            (Role::Block, Shape::Set(_)) => Value::Set(Vec::new()),
            (Role::Block, Shape::Map(_)) => Value::Map([].into()),
            (Role::Group, shape) => {
                let members = shape.fields().iter().map(|f| (f.name.clone(), f.absent()));
                Value::Object(members.collect())
            }
            _ => Value::Null,
        }
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.sensitive || self.write_only
    }

    /// For a list or set of at most one block: that block, which users write as an object.
    pub(crate) fn sole_block(&self) -> Option<&Shape> {
        match &self.shape {
            Shape::List(block) | Shape::Set(block) if self.max_items == Some(1) => Some(block),
            _ => None,
        }
    }

    /// The shape that users write.
    pub(crate) fn user_shape(&self) -> &Shape {
        self.sole_block().unwrap_or(&self.shape)
    }

    /// This field of `parent`, as it fits [`Field::user_shape`].
    pub(crate) fn user_value<'a>(&self, parent: &'a Value) -> &'a Value {
        match parent.get(&self.name) {
            value if self.sole_block().is_some() && *value != Value::Unknown => {
                value.items().first().unwrap_or(&Value::Null)
            }
            value => value,
        }
    }
}
