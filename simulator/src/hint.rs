//! What a misspelt name may have meant.

pub(crate) fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.collect();
    let distance =
        |it: &&&str| strsim::damerau_levenshtein(&name.to_lowercase(), &it.to_lowercase());
    match known.iter().min_by_key(distance).filter(|it| distance(it) <= 2.max(name.len() / 3)) {
        Some(closest) => format!("did you mean {closest:?}?"),
        None if known.is_empty() => "this binary has none".into(),
        None => format!("choose from {}", known.join(", ")),
    }
}
