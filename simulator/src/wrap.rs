//! Lists that go on over several lines.

use std::fmt;

pub(crate) fn write_wrapped(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    items: impl Iterator<Item = String>,
) -> fmt::Result {
    const WIDTH: usize = 96;
    let indent = &title[..title.len() - title.trim_start().len()];
    let mut lines = vec![title.to_owned()];
    for (index, item) in items.enumerate() {
        let separator = if index == 0 { "" } else { "," };
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < WIDTH => {
                *line += &format!("{separator} {item}")
            }
            last => {
                last.into_iter().for_each(|line| *line += separator);
                lines.push(format!("{indent}  {item}"));
            }
        }
    }
    if lines == [title] { Ok(()) } else { writeln!(f, "{}", lines.join("\n")) }
}
