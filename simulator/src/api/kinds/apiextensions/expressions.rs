//! The CEL rules in a CRD's schema: whether they compile, and what they may cost.

use std::cell::Cell;

use serde_json::Value;

use crate::{
    api::{
        cel::{Declared, Yields, occurrences},
        formats::NOT_BLANK,
        schema::Schema,
        validation::Place,
    },
    json::Json,
};

const MAX_RULE_COST: u64 = 10_000_000;
const MAX_SCHEMA_COST: u64 = 100_000_000;
const TOO_DEAR: &str = "estimated rule cost exceeds budget (try simplifying the rule, or adding maxItems, \
                        maxProperties, and maxLength where arrays, maps, and strings are declared)";

/// Finds the schema at a path below another.
type Find = for<'a> fn(&'a Value, &str) -> Option<&'a Value>;

#[derive(Clone, Copy)]
struct Walk<'a> {
    /// How often one object can have a value here, if the schema bounds that.
    count: Option<u64>,
    /// Whether an update can tell which old value a new one replaces.
    is_correlated: bool,
    total_cost: &'a Cell<u64>,
    find: Find,
}

pub(super) fn check(root: &Place, find: Find) {
    let total_cost = &Cell::new(0);
    Walk { count: Some(1), is_correlated: true, total_cost, find }
        .visit(root, &Schema::of_custom_resource(root));
    if total_cost.get() > MAX_SCHEMA_COST {
        root.forbidden(TOO_DEAR);
    }
}

impl Walk<'_> {
    fn visit(self, it: &Place, schema: &Schema) {
        it.at("x-kubernetes-validations").each().for_each(|rule| self.rule(&rule, it, schema));
        it.at("properties").keyed().for_each(|(name, it)| self.visit(&it, schema.entry(name)));
        let times =
            |bound: &str| self.count.zip(it[bound].as_u64()).map(|(a, b)| a.saturating_mul(b));
        if it["items"].is_object() {
            let is_correlated = self.is_correlated && it["x-kubernetes-list-type"] == "map";
            Self { count: times("maxItems"), is_correlated, ..self }
                .visit(&it.at("items"), schema.item());
        }
        if it["additionalProperties"].is_object() {
            Self { count: times("maxProperties"), ..self }
                .visit(&it.at("additionalProperties"), schema.entry(""));
        }
    }

    fn rule(self, rule: &Place, source: &Value, schema: &Schema) {
        let (text, message, path) = (rule.at("rule"), rule.at("message"), rule.at("fieldPath"));
        text.need();
        if !message.text().is_empty() || text.text().trim().contains('\n') {
            message.need();
            message.is(NOT_BLANK);
            message.must(!message.text().trim().contains('\n'), "must not contain line breaks");
        }
        rule.at("reason").among(&[
            "FieldValueRequired",
            "FieldValueForbidden",
            "FieldValueInvalid",
            "FieldValueDuplicate",
        ]);
        path.must(
            path.text().is_empty() || (self.find)(source, path.text()).is_some(),
            "must be a valid path",
        );
        let old = (rule["optionalOldSelf"] != true).then_some(schema);
        let names = [
            Declared { name: "self", schema: Some(schema) },
            Declared { name: "oldSelf", schema: old },
        ];
        if !rule["messageExpression"].text().is_empty() {
            rule.at("messageExpression").is_cel(&names, Yields::Text);
        }
        let Some(examined) = text.is_cel(&names, Yields::Bool) else { return };
        text.must(
            self.is_correlated || !examined.reads_old_self,
            "oldSelf cannot be used on the uncorrelatable portion of the schema",
        );
        if !examined.reads_old_self {
            rule.at("optionalOldSelf").ban("may not be set if oldSelf is not used in rule");
        }
        let cost = examined.cost.saturating_mul(self.count.unwrap_or_else(|| occurrences(schema)));
        self.total_cost.set(self.total_cost.get().saturating_add(cost));
        if cost > MAX_RULE_COST {
            text.forbidden(TOO_DEAR);
        }
    }
}
