//! Chooses a resource's external name, which is stored in the clear and claimed by one object.

use windlass_sdk::untyped::Request;

use crate::{conventions, schema::Kind, user::secrets::Secrets, value::Value};

/// Starts the name of a resource that has no usable `id`.
const OF_OWNER: &str = "windlass:";
const MAX_BYTES: usize = 2048;

/// The `id`, if it tells this resource from others and is no secret. Else one made from the owner.
pub(super) fn choose(kind: &Kind, state: &Value, secrets: &Secrets, request: &Request) -> String {
    let text = |name: &str| state.get(name).as_str().filter(|text| !text.is_empty());
    let qualifier = conventions::id_qualifier(&kind.type_name).and_then(|field| {
        let place = text(field).filter(|place| request.config[field] != *place)?;
        Some(format!("#{field}={place}"))
    });
    let is_public = kind
        .schema
        .root
        .field("id")
        .is_some_and(|id| !id.is_secret());
    let is_fit = |name: &String| {
        name.len() <= MAX_BYTES && !name.contains(char::is_control) && !secrets.show_in(name)
    };
    let owner = &request.owner;
    text("id")
        .filter(|_| is_public && conventions::id_names_the_resource(&kind.type_name))
        .map(|id| format!("{id}{}", qualifier.unwrap_or_default()))
        .filter(is_fit)
        .unwrap_or_else(|| format!("{OF_OWNER}{}/{}", owner.namespace, owner.name))
}

pub(super) fn is_of_owner(name: &str) -> bool {
    name.starts_with(OF_OWNER)
}

/// Whether the plugin can import by this name. Without its qualifier, an id leads to a namesake.
pub(super) fn is_id(kind: &Kind, name: &str) -> bool {
    let qualifier = conventions::id_qualifier(&kind.type_name);
    !is_of_owner(name) && !qualifier.is_some_and(|field| name.contains(&format!("#{field}=")))
}
