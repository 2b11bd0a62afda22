//! What the server finds out about an expression before it stores it: names, types and cost.
//!
//! Where this cannot follow a type it assumes the best, and so refuses nothing that is valid.

use kube_cel::cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators::*},
};

use super::{
    Declared, Examined, Flaw, Yields,
    program::{self, TYPE_NAMES, literal, unescaped},
    types::Type,
};

const YIELD_BOOL: &str = "contains startsWith endsWith matches hasValue isSorted isIP isCIDR isURL \
    isQuantity isSemver containsIP containsCIDR isCanonical isGreaterThan isLessThan isInteger \
    isLoopback isUnspecified isGlobalUnicast isLinkLocalMulticast isLinkLocalUnicast equivalent intersects";
const YIELD_INT: &str = "size int indexOf lastIndexOf compareTo asInteger sign family prefixLength \
    major minor patch getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours \
    getMinutes getSeconds getMilliseconds";
const YIELD_TEXT: &str = "string charAt lowerAscii upperAscii replace substring trim join quote find \
    getScheme getHost getHostname getPort getEscapedPath escapeKey";
const YIELD_OTHER: &str = "dyn bytes double uint duration timestamp min max sum split findAll format \
    type url getQuery ip cidr masked quantity add sub asApproximateFloat semver of ofNonZeroValue none \
    value or orValue first last distinct flatten reverse slice sort range named validate \
    dns1123Label dns1123Subdomain dns1035Label dns1123LabelPrefix dns1123SubdomainPrefix \
    dns1035LabelPrefix qualifiedName labelValue uri uuid byte date datetime";
/// The real server has these too. So it has `all` and `exists` with two variables.
const NOT_MODELLED: &str = "all exists exists_one existsOne transformList transformMap \
    transformMapEntry optMap optFlatMap sortBy bool unwrap unwrapOpt authorizer";
const LIBRARIES: &str = "sets optional strings format lists ip jsonpatch";

fn lists(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|it| it == word)
}

pub(crate) fn examine(text: &str, names: &[Declared], yields: Yields) -> Result<Examined, Flaw> {
    let program = program::parse(text).map_err(Flaw::Invalid)?;
    let names = names.iter().map(|it| (it.name, it.schema.map_or(Type::Dyn, Type::of))).collect();
    let (found, cost) = Checker { names }.check(&program.written)?;
    let wanted = match yields {
        Yields::Bool => Type::Bool,
        Yields::Text => Type::Text(0),
        Yields::Anything => Type::Dyn,
    };
    if !found.agrees(&wanted) {
        return Err(Flaw::Invalid(format!("it must evaluate to a {}", wanted.name())));
    }
    Ok(Examined { cost, reads_old_self: program.reads.contains("oldSelf") })
}

/// The type of an expression, and the cost of its worst case.
type Checked<'a> = Result<(Type<'a>, u64), Flaw>;

struct Checker<'a> {
    /// The innermost last.
    names: Vec<(&'a str, Type<'a>)>,
}

impl<'a> Checker<'a> {
    fn check(&mut self, expression: &'a IdedExpr) -> Checked<'a> {
        match &expression.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Ok((Type::Bool, 0)),
            Expr::Literal(LiteralValue::Int(_)) => Ok((Type::Int, 0)),
            Expr::Literal(LiteralValue::Double(_)) => Ok((Type::Double, 0)),
            Expr::Literal(_) => {
                Ok((literal(expression).map_or(Type::Dyn, |it| Type::Text(it.len() as u64)), 0))
            }
            Expr::Ident(name) => self.look_up(name),
            Expr::Select(it) if it.operand.expr == Expr::Ident("variables".into()) => {
                self.look_up(&format!("variables.{}", it.field))
            }
            Expr::Select(select) => {
                let (operand, cost) = self.check(&select.operand)?;
                let field = operand.field(&unescaped(&select.field)).map_err(Flaw::Invalid)?;
                Ok(if select.test { (Type::Bool, cost) } else { (field, cost.saturating_add(1)) })
            }
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(it) => self.comprehension(it),
            Expr::List(list) => {
                let (items, cost) = self.check_all(&list.elements)?;
                let size = items.len() as u64;
                let item = items
                    .into_iter()
                    .min_by_key(Type::size)
                    .filter(|_| list.optional_indices.is_empty());
                Ok((Type::List(item.unwrap_or(Type::Dyn).into(), size), cost))
            }
            Expr::Map(map) => {
                let parts = map.entries.iter().flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(it) => vec![&it.key, &it.value],
                    EntryExpr::StructField(_) => Vec::new(),
                });
                Ok((Type::Dyn, self.check_all(parts)?.1))
            }
            Expr::Struct(_) | Expr::Unspecified => {
                Err(Flaw::Invalid("there is no such type".into()))
            }
        }
    }

    fn check_all(
        &mut self,
        all: impl IntoIterator<Item = &'a IdedExpr>,
    ) -> Result<(Vec<Type<'a>>, u64), Flaw> {
        let (types, costs): (Vec<_>, Vec<_>) =
            all.into_iter().map(|it| self.check(it)).collect::<Result<_, _>>()?;
        Ok((types, costs.into_iter().fold(0, u64::saturating_add)))
    }

    fn look_up(&self, name: &str) -> Checked<'a> {
        let found = self.names.iter().rev().find(|it| it.0 == name);
        let found = found.map(|it| it.1.clone()).or(lists(TYPE_NAMES, name).then_some(Type::Dyn));
        found.map(|it| (it, 1)).ok_or_else(|| undeclared(name))
    }

    fn comprehension(&mut self, it: &'a ComprehensionExpr) -> Checked<'a> {
        let ((range, cost), (start, _)) = (self.check(&it.iter_range)?, self.check(&it.accu_init)?);
        let item = match &range {
            Type::List(item, _) => (**item).clone(),
            // The real server takes keys to have no length.
            Type::Map(..) => Type::Text(0),
            Type::Dyn => Type::Dyn,
            other => return Err(Flaw::Invalid(format!("a {} cannot be iterated", other.name()))),
        };
        let start =
            if matches!(start, Type::List(..)) { Type::List(Type::Dyn.into(), 0) } else { start };
        self.names.extend([(it.accu_var.as_str(), start), (it.iter_var.as_str(), item)]);
        let (_, each) = self.check_all([&it.loop_cond, &it.loop_step])?;
        let (result, _) = self.check(&it.result)?;
        self.names.truncate(self.names.len() - 2);
        Ok((result, range.size().saturating_mul(each).saturating_add(cost)))
    }

    fn call(&mut self, call: &'a CallExpr) -> Checked<'a> {
        let name = call.func_name.as_str();
        if lists(NOT_MODELLED, name) {
            return Err(undeclared(name));
        }
        let is_library = |it: &&IdedExpr| matches!(&it.expr, Expr::Ident(it) if lists(LIBRARIES, it) && self.look_up(it).is_err());
        let target = call.target.as_deref().filter(|it| !is_library(it));
        if let (CONDITIONAL, [condition, then, otherwise]) = (name, &call.args[..]) {
            let ((condition, first), (then, second), (otherwise, third)) =
                (self.check(condition)?, self.check(then)?, self.check(otherwise)?);
            let fits = condition.agrees(&Type::Bool) && then.agrees(&otherwise);
            let result = if matches!(otherwise, Type::Dyn) { otherwise } else { then };
            return fits
                .then(|| (result, first.saturating_add(second.max(third))))
                .ok_or_else(|| mismatch(name));
        }
        let (arguments, cost) = self.check_all(target.into_iter().chain(&call.args))?;
        if let (OPT_SELECT, [operand, _], [_, field]) = (name, &arguments[..], &call.args[..]) {
            operand.field(&unescaped(literal(field).unwrap_or_default())).map_err(Flaw::Invalid)?;
        }
        let (result, own) = apply(name, &arguments)?;
        Ok((result, cost.saturating_add(own)))
    }
}

/// The result of an operator or a function, and what it costs beyond its arguments.
fn apply<'a>(name: &str, arguments: &[Type<'a>]) -> Checked<'a> {
    let scan = |it: &Type| it.size().div_ceil(10);
    let (fits, result, cost) = match (name, arguments) {
        (LOGICAL_AND | LOGICAL_OR, _) => {
            (arguments.iter().all(|it| it.agrees(&Type::Bool)), Type::Bool, 0)
        }
        (LOGICAL_NOT | NOT_STRICTLY_FALSE, [it]) => (it.agrees(&Type::Bool), Type::Bool, 1),
        (EQUALS | NOT_EQUALS, [a, b]) => (a.agrees(b), Type::Bool, scan(a).min(scan(b))),
        (LESS | LESS_EQUALS | GREATER | GREATER_EQUALS, [a, b]) => {
            let is_ordered = !matches!(a, Type::List(..) | Type::Map(..) | Type::Struct(_));
            (is_ordered && (a.agrees(b) || (a.is_number() && b.is_number())), Type::Bool, 1)
        }
        (ADD | SUBSTRACT | MULTIPLY | DIVIDE | MODULO, [a, b]) => {
            let result = if matches!(b, Type::Dyn) { b } else { a };
            (a.agrees(b) && !matches!(a, Type::Bool | Type::Struct(_)), result.clone(), 1)
        }
        (NEGATE, [it]) => (true, it.clone(), 1),
        (IN, [item, list @ Type::List(each, _)]) => (item.agrees(each), Type::Bool, list.size()),
        (IN, [_, other]) => (matches!(other, Type::Map(..) | Type::Dyn), Type::Bool, 1),
        (INDEX, [Type::List(item, _), index]) => (index.agrees(&Type::Int), (**item).clone(), 1),
        (INDEX, [Type::Map(entry, _), key]) => (key.agrees(&Type::Text(0)), (**entry).clone(), 1),
        (INDEX, [other, _]) => (matches!(other, Type::Dyn), Type::Dyn, 1),
        (OPT_INDEX | OPT_SELECT, _) => (true, Type::Dyn, 1),
        ("matches" | "startsWith" | "endsWith", [text, part]) => {
            let cost = if name == "matches" {
                scan(text).saturating_mul(part.size().div_ceil(4))
            } else {
                scan(part)
            };
            (arguments.iter().all(|it| it.agrees(&Type::Text(0))), Type::Bool, cost)
        }
        ("contains", [text @ Type::Text(_), part]) => {
            (part.agrees(text), Type::Bool, scan(text).saturating_mul(scan(part)))
        }
        ("size", [it]) => {
            (!it.is_number() && !matches!(it, Type::Bool | Type::Struct(_)), Type::Int, 1)
        }
        _ if lists(YIELD_BOOL, name) => (true, Type::Bool, 1),
        _ if lists(YIELD_INT, name) => (true, Type::Int, 1),
        _ if lists(YIELD_TEXT, name) => (true, Type::Text(1), 1),
        _ if lists(YIELD_OTHER, name) => (true, Type::Dyn, 1),
        _ => return Err(undeclared(name)),
    };
    fits.then_some((result, cost)).ok_or_else(|| mismatch(name))
}

fn undeclared(name: &str) -> Flaw {
    match lists(NOT_MODELLED, name) {
        true => Flaw::NotModelled(format!("this use of '{name}' in CEL")),
        false => Flaw::Invalid(format!("undeclared reference to '{name}'")),
    }
}

fn mismatch(name: &str) -> Flaw {
    Flaw::Invalid(format!("found no matching overload for '{name}'"))
}
