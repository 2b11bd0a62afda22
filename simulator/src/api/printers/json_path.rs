//! The JSONPath of a CRD's printer columns, which is kubectl's and not the RFC's.

use serde_json::Value;

use crate::json::Json;

/// The first value that a path such as `.status.conditions[?(@.type=="Ready")].status` leads to.
pub(super) fn first<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    if path.is_empty() {
        return Some(value).filter(|it| !it.is_null());
    }
    let Some(inside) = path.strip_prefix('[') else {
        let path = path.strip_prefix('.')?;
        let mut ends =
            path.match_indices(['.', '[']).map(|it| it.0).filter(|at| !path[..*at].ends_with('\\'));
        let (name, rest) = path.split_at(ends.next().unwrap_or(path.len()));
        return first(
            if name.is_empty() { value } else { value.get(name.replace('\\', ""))? },
            rest,
        );
    };
    if let Some((test, rest)) = inside.strip_prefix("?(@").and_then(|it| it.split_once(")]")) {
        return value.items().iter().filter(|it| passes(it, test)).find_map(|it| first(it, rest));
    }
    let (step, rest) = inside.split_once(']')?;
    match step.split(':').next()?.parse::<isize>() {
        Ok(index) if index < 0 => {
            first(value.items().iter().nth_back(index.unsigned_abs() - 1)?, rest)
        }
        Ok(index) => first(value.items().get(index.unsigned_abs())?, rest),
        Err(_) if value.is_array() => value.items().iter().find_map(|it| first(it, rest)),
        Err(_) => first(value.get(unquoted(step).replace('\\', ""))?, rest),
    }
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

fn passes(item: &Value, test: &str) -> bool {
    let is = |(path, wanted): (&str, &str)| {
        first(item, path.trim()).is_some_and(|it| super::cells::text(it) == unquoted(wanted))
    };
    let comparison =
        test.split_once("==").map(is).or_else(|| test.split_once("!=").map(|it| !is(it)));
    comparison.unwrap_or_else(|| first(item, test).is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[rstest::rstest]
    #[case(".metadata.labels.a\\.b/c", Some("label"))]
    #[case(".metadata.labels['a\\.b/c']", Some("label"))]
    #[case(".list[?(@.type==\"B\")].status", Some("second"))]
    #[case(".list[?(@.type != 'A')].status", Some("second"))]
    #[case(".list[-1:].status", Some("second"))]
    #[case(".list[*].status", Some("first"))]
    #[case(".list[2].status", None)]
    #[case(".list[", None)]
    fn a_path_leads_to_its_first_match(#[case] path: &str, #[case] found: Option<&str>) {
        let list = json!([{"type": "A", "status": "first"}, {"type": "B", "status": "second"}]);
        let object = json!({"metadata": {"labels": {"a.b/c": "label"}}, "list": list});
        assert_eq!(super::first(&object, path).and_then(|it| it.as_str()), found);
    }
}
