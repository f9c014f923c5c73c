//! Puts the value of one `valuesFrom` entry in its field, and under its name.

use std::fmt;

use serde_json::Value;

use super::{
    Inputs,
    fetch::{Fetched, Fetcher},
    text,
};
use crate::{api::ValueFrom, expression, path::Path, problem::Problem, redact, schema::Shape};

/// Each is looked for in everything that the provider says.
const MAX_SECRET_STRINGS: usize = 1000;

impl Inputs {
    /// `public` gets the value too, unless it is secret.
    pub(super) fn fill(
        &mut self,
        root: &Shape,
        entry: &ValueFrom,
        sources: &mut Fetcher<'_, '_>,
        public: &mut Value,
    ) -> Result<(), Problem> {
        let bad_target =
            |why: &dyn fmt::Display| Problem::invalid(format!("to {:?}: {why}", entry.to));
        let target = if entry.to.is_empty() && entry.name.is_some() {
            None
        } else {
            let path: Path = entry.to.parse().map_err(|error| bad_target(&error))?;
            let missing = || bad_target(&"forProvider has no such field; see kubectl explain");
            Some((root.at(&path).ok_or_else(missing)?, path))
        };
        let fetched = sources.fetch(entry, &self.named)?;
        if let Some(fetched) = &fetched {
            self.note(fetched)?;
        }
        if let Some(name) = &entry.name {
            self.name(name, fetched.as_ref(), sources)?;
        }
        let (Some(fetched), Some((shape, path))) = (fetched, target) else {
            return Ok(());
        };

        let label = &fetched.label;
        let typed = text::fitted(&fetched.value, shape).ok_or_else(|| {
            let expected = text::expected(&shape.form);
            Problem::invalid(format!("{label} must hold {expected} for {path}"))
        })?;
        if typed.has_long_number {
            self.hints.push(format!(
                "{label} has a number with more digits than 64 bits hold, which is passed as text"
            ));
        } else if let Some(text) = typed.value.as_str() {
            self.hint_at_stray_marks(label, text);
        }

        let sensitive = root.touches_sensitive(&path.0);
        let shown = if sensitive || fetched.secret {
            self.hide(&fetched);
            self.redactor.add_strings(label, &typed.value);
            if !sensitive {
                self.unmarked.add_strings(label, &typed.value);
            }
            self.fingerprint
                .secrets
                .insert(path.to_string(), fetched.version);
            Value::Null
        } else {
            typed.value.clone()
        };
        path.set(&mut self.value, typed.value)
            .map_err(|error| bad_target(&error))?;
        // It can fail only inside an earlier secret value, of which `public` shows nothing.
        let _ = path.set(public, shown);
        Ok(())
    }

    /// A secret is masked even if it fills no field, as an expression may put it in one.
    fn note(&mut self, fetched: &Fetched) -> Result<(), Problem> {
        if fetched.secret {
            if redact::count_strings(&fetched.value) > MAX_SECRET_STRINGS {
                return Err(Problem::invalid(format!(
                    "{} is secret, and holds more than the limit of {MAX_SECRET_STRINGS} strings; \
                     keep what is not secret in another value",
                    fetched.label
                )));
            }
            self.hide(fetched);
        }
        Ok(())
    }

    fn hide(&mut self, fetched: &Fetched) {
        match &fetched.value {
            Value::Number(number) => self.redactor.add(&fetched.label, &number.to_string()),
            value => self.redactor.add_strings(&fetched.label, value),
        }
    }

    /// A value that is optional and missing is null to expressions.
    fn name(
        &mut self,
        name: &str,
        fetched: Option<&Fetched>,
        sources: &mut Fetcher<'_, '_>,
    ) -> Result<(), Problem> {
        let refuse = |why: &dyn fmt::Display| Problem::invalid(format!("as {name:?}: {why}"));
        expression::check_name(name).map_err(|error| refuse(&error))?;
        let version = fetched.map(|fetched| fetched.version.clone());
        if sources
            .versions
            .insert(name.into(), version.unwrap_or_default())
            .is_some()
        {
            return Err(refuse(&"an earlier entry has this name; choose another"));
        }
        if let Some((fetched, Some(text))) =
            fetched.map(|fetched| (fetched, fetched.value.as_str()))
        {
            self.hint_at_stray_marks(&fetched.label, text);
        }
        let (value, secret) = fetched.map_or((Value::Null, false), |found| {
            (found.value.clone(), found.secret)
        });
        self.named.bind(name, value, secret);
        Ok(())
    }

    fn hint_at_stray_marks(&mut self, label: &str, text: &str) {
        let newline = (text.ends_with('\n') && text.lines().count() == 1)
            .then(|| format!("{label} ends in a newline; remove it if it is not meant"));
        let mark = (text.starts_with('\u{feff}'))
            .then(|| format!("{label} starts with a byte-order mark; save it without one"));
        for hint in newline.into_iter().chain(mark) {
            if !self.hints.contains(&hint) {
                self.hints.push(hint);
            }
        }
    }
}
