//! Works out inputs that ask for a resource just as it is.

use serde_json::{Map, Value as Json};
use windlass_sdk::{Code, Result, Secret, Violation, path};

use crate::{
    conventions,
    resource::Session,
    schema::{Field, Kind, Role, Shape},
    user::outputs::{View, exact},
    value::{Step, Value},
};

type Fields = Map<String, Json>;

/// Sets the session's inputs. Returns a warning if the plugin still refuses them.
pub(super) async fn inputs(session: &mut Session, state: &Value) -> Result<Option<String>> {
    // A secret that the plugin may have generated is pinned only if it cannot do without one.
    match attempt(session, state, |field| !(field.computed && field.sensitive)).await? {
        None => Ok(None),
        Some(_) => attempt(session, state, |_| true).await,
    }
}

async fn attempt(
    session: &mut Session,
    state: &Value,
    takes: fn(&Field) -> bool,
) -> Result<Option<String>> {
    let kind = session.kind.clone();
    let view = View {
        shows: &|field, value| {
            takes(field)
                && is_worth_setting(&kind, field, value)
                && (field.required || !conventions::is_derived(&kind.type_name, &field.name, state))
        },
        number: exact,
    };
    session.request.inputs = view.document(&kind.schema.root, state);
    loop {
        let refusal = match session.config().await {
            Ok(_) => return Ok(None),
            Err(error) if error.code() == Code::InvalidArgument => error,
            Err(error) => return Err(error),
        };
        let inputs = &mut session.request.inputs;
        let mut spare = Vec::new();
        list_spare(&kind.schema.root, inputs, "", "", &mut spare);
        spare.retain(|field| {
            refusal
                .violations()
                .iter()
                .any(|fault| field.is_blamed(fault))
        });
        let Some(field) = spare.iter().min_by_key(|field| field.worth) else {
            return Ok(Some(format!(
                "correct its inputs, which the plugin refuses: {refusal}"
            )));
        };
        if let Some(Json::Object(parent)) = inputs.pointer_mut(&field.parent) {
            parent.retain(|key, _| key != field.key);
        }
    }
}

fn is_worth_setting(kind: &Kind, field: &Field, value: &Value) -> bool {
    let is_empty = matches!(value, Value::List(_) | Value::Set(_) | Value::Map(_))
        && value.children().next().is_none();
    // The older SDK stores an empty value for null. Only a default, which a computed field cannot
    // have there, would make the two differ.
    let stands_for_null = match value.as_str() {
        Some(text) => kind.is_legacy && text.is_empty() && (field.computed || field.sensitive),
        None => is_empty && (kind.is_legacy || field.role == Role::Block),
    };

    field.required || (field.settable && !stands_for_null)
}

/// A field that the resource is likely to keep as it is when it is left out.
struct Spare<'a> {
    /// A JSON pointer.
    parent: String,
    path: String,
    key: &'a str,
    /// The least goes first.
    worth: u8,
}

impl Spare<'_> {
    /// A fault's path ends at a set, and may be missing, so its words count too.
    fn is_blamed(&self, fault: &Violation) -> bool {
        let mut words = fault
            .message
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        let is_named = words.any(|word| word == self.key);
        self.path == fault.path || (is_named && path::is_inside(&self.path, &fault.path))
    }
}

fn list_spare<'a>(
    shape: &'a Shape,
    json: &Json,
    pointer: &str,
    at: &str,
    found: &mut Vec<Spare<'a>>,
) {
    for (index, item) in json.as_array().into_iter().flatten().enumerate() {
        let (pointer, at) = (format!("{pointer}/{index}"), path::index(at, index));
        list_spare(shape.child(&Step::Index(index)), item, &pointer, &at, found);
    }
    for field in shape.fields() {
        let Some(value) = json.get(&field.key) else {
            continue;
        };
        let at = path::key(at, &field.key);
        let worth = match value {
            Json::String(text) if text.is_empty() => Some(0),
            _ if *value == 0 || *value == false => Some(1),
            _ if field.deprecated && (field.computed || field.role == Role::Block) => Some(2),
            _ => field.computed.then_some(3),
        };
        list_spare(
            field.user_shape(),
            value,
            &format!("{pointer}/{}", field.key),
            &at,
            found,
        );
        found.extend(worth.filter(|_| !field.required).map(|worth| Spare {
            parent: pointer.into(),
            path: at,
            key: &field.key,
            worth,
        }));
    }
}

/// The initial inputs, and the enforced ones. A field that the plugin can fill by itself may be
/// managed elsewhere, like a security group's rules, and enforcing it would undo that work.
pub(super) fn split(root: &Shape, inputs: Json, secrets: &[(String, Secret)]) -> (Fields, Fields) {
    let is_initial = |key: &str| {
        let field = root.fields().iter().find(|field| field.key == key);
        // The older SDK cannot mark a block as computed, but its deprecated ones mostly are.
        let is_open = field.is_some_and(|f| f.computed || (f.deprecated && f.role == Role::Block));
        is_open && !secrets.iter().any(|(at, _)| path::is_inside(at, key))
    };
    let Json::Object(fields) = inputs else {
        return Default::default();
    };
    fields.into_iter().partition(|(key, _)| is_initial(key))
}
