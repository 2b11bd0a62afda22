//! Parsing an expression, once however many objects it is asked about.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
};

use kube_cel::cel::{
    IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
    parser::Parser,
};

/// The functions that compare optionals, which the library's operators take to differ always.
pub(super) const SAME: &str = "@same";
pub(super) const OTHER: &str = "@other";
/// What `type(x)` is compared with. The library has no values for types, so their names stand in.
pub(super) const TYPE_NAMES: &str = "bool bytes double int list map null_type string uint";
const CAPACITY: usize = 4096;

pub(super) struct Program {
    /// As it was written.
    pub(super) written: IdedExpr,
    pub(super) runnable: IdedExpr,
    /// The names that it reads. A policy's variable is named as in `variables.name`.
    pub(super) reads: BTreeSet<String>,
}

type Parsed = Result<Arc<Program>, String>;

pub(super) fn parse(text: &str) -> Parsed {
    static CACHE: Mutex<BTreeMap<String, Parsed>> = Mutex::new(BTreeMap::new());
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = cache().get(text) {
        return known.clone();
    }
    let parsed = Parser::new().enable_optional_syntax(true).parse(text).map(|written| {
        let (mut runnable, mut reads) = (written.clone(), BTreeSet::new());
        rewrite(&mut runnable, &mut reads);
        Arc::new(Program { written, runnable, reads })
    });
    let parsed =
        parsed.map_err(|error| error.to_string().lines().next().unwrap_or_default().into());
    let mut cache = cache();
    if cache.len() == CAPACITY {
        cache.clear();
    }
    cache.insert(text.into(), parsed.clone());
    parsed
}

/// The property that an identifier stands for, as `__namespace__` does for `namespace`.
pub(super) fn unescaped(field: &str) -> String {
    let signs =
        [("__dash__", "-"), ("__dot__", "."), ("__slash__", "/"), ("__underscores__", "__")];
    if signs.iter().any(|(escape, _)| field.contains(escape)) {
        return signs
            .iter()
            .fold(field.into(), |field, (escape, sign)| field.replace(escape, sign));
    }
    field.strip_prefix("__").and_then(|it| it.strip_suffix("__")).unwrap_or(field).into()
}

pub(super) fn literal(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn is_optional(expression: &IdedExpr) -> bool {
    match &expression.expr {
        Expr::Select(select) => !select.test && is_optional(&select.operand),
        Expr::Call(call) => match call.func_name.as_str() {
            operators::INDEX => call.args.first().is_some_and(is_optional),
            name => {
                [operators::OPT_INDEX, operators::OPT_SELECT, "of", "none", "or"].contains(&name)
            }
        },
        _ => false,
    }
}

/// Turns each selection into an index. The library's own selection copies the whole subtree, gives
/// `false` for a field of null, and fails on `a.?b` where there is no `b`.
fn rewrite(expression: &mut IdedExpr, reads: &mut BTreeSet<String>) {
    let index = |operator: &str, operand: IdedExpr, field: &str| {
        let key = Expr::Literal(LiteralValue::String(unescaped(field).into()));
        let args = vec![operand, IdedExpr { id: 0, expr: key }];
        Expr::Call(CallExpr { func_name: operator.into(), target: None, args })
    };
    expression.expr = match std::mem::take(&mut expression.expr) {
        Expr::Select(it) if it.operand.expr == Expr::Ident("variables".into()) => {
            Expr::Ident(format!("variables.{}", it.field))
        }
        Expr::Select(it) if it.test => {
            let found =
                IdedExpr { id: 0, expr: index(operators::OPT_INDEX, *it.operand, &it.field) };
            let target = Some(found.into());
            Expr::Call(CallExpr { func_name: "hasValue".into(), target, args: Vec::new() })
        }
        Expr::Select(it) => index(operators::INDEX, *it.operand, &it.field),
        Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
            (operators::OPT_SELECT, [operand, field]) => {
                index(operators::OPT_INDEX, operand.clone(), literal(field).unwrap_or_default())
            }
            (operators::EQUALS, sides) if sides.iter().any(is_optional) => {
                Expr::Call(CallExpr { func_name: SAME.into(), ..call })
            }
            (operators::NOT_EQUALS, sides) if sides.iter().any(is_optional) => {
                Expr::Call(CallExpr { func_name: OTHER.into(), ..call })
            }
            ("dyn", [inner]) => {
                *expression = inner.clone();
                return rewrite(expression, reads);
            }
            _ => Expr::Call(call),
        },
        other => other,
    };
    let inner: Vec<&mut IdedExpr> = match &mut expression.expr {
        Expr::Ident(name) => return reads.extend([name.clone()]),
        Expr::Call(call) => {
            call.target.iter_mut().map(|it| &mut **it).chain(&mut call.args).collect()
        }
        Expr::Comprehension(it) => {
            vec![
                &mut it.iter_range,
                &mut it.accu_init,
                &mut it.loop_cond,
                &mut it.loop_step,
                &mut it.result,
            ]
        }
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(it) => vec![&mut it.key, &mut it.value],
                EntryExpr::StructField(_) => Vec::new(),
            })
            .collect(),
        _ => Vec::new(),
    };
    inner.into_iter().for_each(|it| rewrite(it, reads));
}
