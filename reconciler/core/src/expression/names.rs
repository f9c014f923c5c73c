//! The names that an expression mentions, which decide whether its result is secret.

use kube_cel::cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr, LiteralValue, operators},
};

use super::{Error, functions};

pub(super) struct Mention<'a> {
    pub name: &'a str,
    /// Set for `name.field` and `name['field']`, which see nothing else of the value.
    pub field: Option<&'a str>,
}

/// In the order of the source. It also refuses calls of functions that do not exist.
pub(super) fn mentions(tree: &IdedExpr) -> Result<Vec<Mention<'_>>, Error> {
    let mut walk = Walk::default();
    walk.visit(tree, None)?;
    Ok(walk.found)
}

pub(super) fn literal_text(tree: &IdedExpr) -> Option<&str> {
    match &tree.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

#[derive(Default)]
struct Walk<'a> {
    /// The variables of the comprehensions around the current node.
    local: Vec<&'a str>,
    found: Vec<Mention<'a>>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, tree: &'a IdedExpr, field: Option<&'a str>) -> Result<(), Error> {
        match &tree.expr {
            Expr::Ident(name) if !self.local.contains(&name.as_str()) => {
                self.found.push(Mention { name, field });
            }
            Expr::Ident(_) | Expr::Literal(_) => {}
            Expr::Select(select) => self.visit(&select.operand, Some(&select.field))?,
            Expr::Call(call) => match functions::resolve(call)? {
                (operators::INDEX, operands) if operands.len() == 2 => {
                    self.visit(operands[0], literal_text(operands[1]))?;
                    self.visit(operands[1], None)?;
                }
                (_, operands) => self.visit_all(operands)?,
            },
            Expr::List(list) => self.visit_all(&list.elements)?,
            Expr::Map(map) => {
                for entry in &map.entries {
                    let EntryExpr::MapEntry(entry) = &entry.expr else {
                        return Err(unsupported());
                    };
                    self.visit_all([&entry.key, &entry.value])?;
                }
            }
            Expr::Comprehension(each) => {
                self.visit_all([&each.iter_range, &each.accu_init])?;
                self.local.extend([&*each.accu_var, &*each.iter_var]);
                self.visit_all([&each.loop_cond, &each.loop_step, &each.result])?;
                self.local.truncate(self.local.len() - 2);
            }
            Expr::Struct(_) | Expr::Unspecified => return Err(unsupported()),
        }
        Ok(())
    }

    fn visit_all(&mut self, trees: impl IntoIterator<Item = &'a IdedExpr>) -> Result<(), Error> {
        trees
            .into_iter()
            .try_for_each(|tree| self.visit(tree, None))
    }
}

pub(super) fn unsupported() -> Error {
    Error::new("there are no message types; write a map, such as {'a': 1}")
}
