//! The CEL rules of a CRD, `x-kubernetes-validations`.

use serde_json::Value;

use crate::{api::error::Problems, json::Json};

/// Whether this build can evaluate rules.
pub(crate) const SUPPORTED: bool = cfg!(feature = "cel");

pub(crate) struct Rules {
    #[cfg(feature = "cel")]
    compiled: kube_cel::CompiledSchema,
    /// Whether no rule can see the status, or the object as it was.
    ignores_status: bool,
}

pub(crate) fn any_in(schema: &Value) -> bool {
    let nested = [&schema["items"], &schema["additionalProperties"]];
    let properties = schema["properties"].as_object().into_iter().flat_map(|it| it.values());
    schema["x-kubernetes-validations"].is_array()
        || properties.chain(nested.into_iter().filter(|it| it.is_object())).any(any_in)
}

fn ignores_status(schema: &Value) -> bool {
    let at_root = schema["x-kubernetes-validations"].to_string();
    !any_in(&schema["properties"]["status"])
        && !at_root.contains("status")
        && !schema.to_string().contains("oldSelf")
}

impl Rules {
    /// Whether the rules would see what they saw when the old object was accepted. Evaluating them
    /// is dear, and of the metadata they see only the name.
    pub(crate) fn is_settled(&self, object: &Value, old: Option<&Value>) -> bool {
        let is_same = |old: &Value| {
            let mut names = object.entries().chain(old.entries()).map(|(name, _)| name);
            names.all(|name| name == "metadata" || name == "status" || object[name] == old[name])
        };
        self.ignores_status && old.is_some_and(is_same)
    }
}

#[cfg(feature = "cel")]
impl Rules {
    pub(crate) fn compile(schema: &Value) -> Option<Self> {
        any_in(schema).then(|| Self {
            compiled: kube_cel::compile_schema(schema),
            ignores_status: ignores_status(schema),
        })
    }

    pub(crate) fn check(&self, object: &Value, old: Option<&Value>, out: &mut Problems) {
        thread_local!(static VALIDATOR: kube_cel::Validator = kube_cel::Validator::new());
        let outcome = VALIDATOR.with(|it| it.validate_compiled(&self.compiled, object, old));
        let mut broken = outcome.err().map(|errors| errors.into_vec()).unwrap_or_default();
        // The library walks properties in hash order.
        broken.sort_by(|a, b| (&a.field_path, &a.message).cmp(&(&b.field_path, &b.message)));
        for error in broken {
            out.invalid(&error.field_path, &Value::Array(Vec::new()), &error.message);
        }
    }
}

#[cfg(not(feature = "cel"))]
impl Rules {
    pub(crate) fn compile(schema: &Value) -> Option<Self> {
        any_in(schema).then_some(Self { ignores_status: ignores_status(schema) })
    }

    pub(crate) fn check(&self, _: &Value, _: Option<&Value>, _: &mut Problems) {}
}
