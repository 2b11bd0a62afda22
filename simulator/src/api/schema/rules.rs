//! The CEL rules of a CRD, `x-kubernetes-validations`.

use serde_json::Value;

use crate::api::error::Problems;

/// Whether this build can evaluate rules.
pub(crate) const SUPPORTED: bool = cfg!(feature = "cel");

pub(crate) struct Rules {
    #[cfg(feature = "cel")]
    compiled: kube_cel::CompiledSchema,
}

pub(crate) fn any_in(schema: &Value) -> bool {
    let nested = [&schema["items"], &schema["additionalProperties"]];
    let properties = schema["properties"].as_object().into_iter().flat_map(|it| it.values());
    schema["x-kubernetes-validations"].is_array()
        || properties.chain(nested.into_iter().filter(|it| it.is_object())).any(any_in)
}

#[cfg(feature = "cel")]
impl Rules {
    pub(crate) fn compile(schema: &Value) -> Option<Self> {
        any_in(schema).then(|| Self { compiled: kube_cel::compile_schema(schema) })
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
        any_in(schema).then_some(Self {})
    }

    pub(crate) fn check(&self, _: &Value, _: Option<&Value>, _: &mut Problems) {}
}
