//! A resource's external name, which is stored in the clear and claimed by one object.

use windlass_sdk::{Code, Error, Result};

use super::Session;
use crate::{conventions, value::Value};

/// Starts a name that windlass made up.
const MADE_UP: &str = "windlass:";
const MAX_BYTES: usize = 2048;

pub(crate) enum Name {
    /// It follows from the `id`.
    OfId(String),
    /// Nothing in the attributes leads to it, so the state has to keep it.
    Kept(String),
}

impl Name {
    pub(crate) fn text(&self) -> &str {
        let (Self::OfId(text) | Self::Kept(text)) = self;
        text
    }

    pub(crate) fn kept(&self) -> Option<String> {
        matches!(self, Self::Kept(_)).then(|| self.text().to_owned())
    }
}

impl Session {
    /// The `id`, if it tells this resource from others and is no secret. Else what it was imported
    /// by, so that a second object cannot import it too. Else a name made from its owner.
    pub(crate) fn name(&self, state: &Value) -> Name {
        // Only the first apply says which inputs are from Secrets, so its verdict has to last.
        if let Some(kept) = &self.kept_name {
            return Name::Kept(kept.clone());
        }
        let (request, mut secrets) = (&self.request, self.secrets.clone());
        secrets.learn_at(&request.inputs, &request.changed_secret_paths);
        let is_fit = |name: &String| {
            name.len() <= MAX_BYTES && !name.contains(char::is_control) && !secrets.show_in(name)
        };
        if let Some(name) = self.qualified_id(state).filter(is_fit) {
            return Name::OfId(name);
        }
        let imported_by = request
            .external_name
            .clone()
            .filter(|_| request.state.is_none());
        let made_up = || {
            format!(
                "{MADE_UP}{}/{}",
                request.owner.namespace, request.owner.name
            )
        };
        Name::Kept(imported_by.filter(is_fit).unwrap_or_else(made_up))
    }

    fn qualified_id(&self, state: &Value) -> Option<String> {
        let type_name = &self.kind.type_name;
        let is_public = self.root().field("id").is_some_and(|id| !id.is_secret());
        let text = |name: &str| state.get(name).as_str().filter(|text| !text.is_empty());
        let id =
            text("id").filter(|_| is_public && conventions::id_names_the_resource(type_name))?;
        let qualifiers = conventions::id_qualifiers(type_name).filter_map(|field| {
            let place = text(field).filter(|place| self.request.config[field] != *place)?;
            Some(format!("#{field}={place}"))
        });
        Some(std::iter::once(id.to_owned()).chain(qualifiers).collect())
    }

    /// The id to import a resource by that has no state. `None` if it lived only in that state.
    pub(super) fn import_id<'a>(&self, name: &'a str) -> Result<Option<&'a str>> {
        let type_name = &self.kind.type_name;
        let is_qualified =
            conventions::id_qualifiers(type_name).any(|field| name.contains(&format!("#{field}=")));
        if name.starts_with(MADE_UP) && conventions::has_no_outside_effect(type_name) {
            return Ok(None);
        }
        // To call it absent could lead to a second one, and a bare id to a namesake.
        if name.starts_with(MADE_UP) || is_qualified {
            let message = format!(
                "{name:?} cannot be found without its state; to adopt it, give the id that \
                 `terraform import` takes or set adoptStateFrom, and to let this object go, take \
                 Delete out of its managementPolicies"
            );
            return Err(Error::new(Code::InvalidArgument, message));
        }
        Ok(Some(name))
    }

    /// A plugin imports from its config's region or namespace, whatever the inputs say.
    pub(super) fn check_imported_place(&self, state: &Value) -> Result<()> {
        let Some(field) = conventions::place(&self.kind.type_name) else {
            return Ok(());
        };
        let inputs = self.request.creation_inputs();
        if inputs[field]
            .as_str()
            .is_none_or(|wanted| state.get(field).as_str() == Some(wanted))
        {
            return Ok(());
        }
        let message = format!(
            "externalName leads to a resource in another {field}; put the {field} in it as \
             `terraform import` does, or use a config for that {field}"
        );
        Err(Error::invalid(field, message))
    }

    /// State that is offered for adoption decides which resource is meant, so the name must agree.
    pub(super) fn check_offered_name(&self, state: &Value) -> Result<()> {
        let Some(asked) = &self.request.external_name else {
            return Ok(());
        };
        let has_the_id = || {
            let rest = asked.strip_prefix(state.get("id").as_str()?)?;
            Some(rest.is_empty() || rest.starts_with('#'))
        };
        if self
            .kept_name
            .as_ref()
            .map_or_else(|| has_the_id() == Some(true), |kept| kept == asked)
        {
            return Ok(());
        }
        let message = "the state in adoptStateFrom is that of another resource than externalName; \
                       undo the edit, or remove adoptStateFrom to import by id";
        Err(Error::new(Code::InvalidArgument, message))
    }
}
