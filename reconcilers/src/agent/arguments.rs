//! A service's arguments file: flags as a shell reads the inside of an array.

use std::{fmt, ops::Range, str::FromStr};

use crate::spec::fields::is_name;

/// What editors on Windows add, and a shell takes for a part of a word.
pub(super) const STRAYS: [char; 2] = ['\r', '\u{feff}'];

/// An arguments file. Edits change only the flag that they name; every other byte stays.
///
/// ```
/// let mut file: reconvoy_reconcilers::agent::Arguments = "# mine\n--v=2\n".parse()?;
/// file.set("eviction-hard", "memory.available<1Gi")?;
/// assert_eq!(file.to_string(), "# mine\n--v=2\n--eviction-hard=\"memory.available<1Gi\"\n");
/// # Ok::<(), reconvoy_reconcilers::agent::ArgumentsError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arguments {
    text: String,
    flags: Vec<Flag>,
}

/// A file or a value that a shell would not read as its author meant. It quotes no value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ArgumentsError(String);

#[derive(Clone, Debug, PartialEq)]
struct Flag {
    name: String,
    value: String,
    span: Range<usize>,
    /// Whether a shell takes it as it stands, with nothing to expand or to stumble over.
    is_literal: bool,
}

struct Word {
    text: String,
    span: Range<usize>,
    is_literal: bool,
}

/// A shell ends no line at a lone CR, so a comment would hide every flag after it.
fn check_line_endings(text: &str) -> Result<(), ArgumentsError> {
    let Some(index) = text.lines().position(|line| line.trim_end().contains('\r')) else {
        return Ok(());
    };
    let why = "a carriage return stands without a line feed; save the file with LF line endings";
    Err(ArgumentsError(format!("line {}: {why}", index + 1)))
}

fn opens_substitution(text: &str) -> bool {
    ["$(", "${", "`"].iter().any(|it| text.starts_with(it))
}

/// The length of the substitution that a text begins with. Blanks and quotes in it are its own.
fn substitution(text: &str) -> Option<usize> {
    let (mut open, mut letters) = (Vec::new(), text.char_indices().peekable());
    while let Some((at, letter)) = letters.next() {
        match (open.last().copied(), letter) {
            (Some(awaited), _) if awaited == letter => open.truncate(open.len() - 1),
            (Some('\''), _) => {}
            (_, '\\') => _ = letters.next(),
            (Some('`'), _) => {}
            (_, '`') => open.push('`'),
            (_, '$') => open.extend(
                letters
                    .next_if(|it| matches!(it.1, '(' | '{'))
                    .map(|it| if it.1 == '(' { ')' } else { '}' }),
            ),
            (Some(')'), '(') => open.push(')'),
            (Some(')' | '}'), '"' | '\'') => open.push(letter),
            _ => {}
        }
        if open.is_empty() {
            return Some(at + 1);
        }
    }
    None
}

fn words(text: &str) -> Result<Vec<Word>, ArgumentsError> {
    let (mut words, mut letters) = (Vec::new(), text.char_indices().peekable());
    let is_blank = |it: char| matches!(it, ' ' | '\t' | '\r' | '\n');
    while let Some(&(start, first)) = letters.peek() {
        let continues_line =
            text[start..].starts_with("\\\n") || text[start..].starts_with("\\\r\n");
        if is_blank(first) || continues_line || (first == '\u{feff}' && start == 0) {
            letters.next();
            continue;
        }
        if first == '#' {
            while letters.next_if(|(_, it)| *it != '\n').is_some() {}
            continue;
        }
        let (mut word, mut quote) =
            (Word { text: String::new(), span: start..start, is_literal: true }, None);
        while let Some((at, letter)) = letters.next_if(|(_, it)| quote.is_some() || !is_blank(*it))
        {
            match (quote, letter) {
                (None | Some('"'), '$' | '`') if opens_substitution(&text[at..]) => {
                    let Some(length) = substitution(&text[at..]) else {
                        let line = text[..at].matches('\n').count() + 1;
                        return Err(ArgumentsError(format!(
                            "line {line}: a substitution is never closed; close it"
                        )));
                    };
                    (word.text, word.is_literal) = (word.text + &text[at..at + length], false);
                    while letters.next_if(|(next, _)| *next < at + length).is_some() {}
                }
                (None, '"' | '\'') => quote = Some(letter),
                (Some(open), _) if open == letter => quote = None,
                (Some('\''), _) => word.text.push(letter),
                (_, '\\') => {
                    match letters.next_if(|(_, it)| quote.is_none() || "\"\\$`\n".contains(*it)) {
                        Some((_, '\n')) => {}
                        escaped => word.text.push(escaped.map_or('\\', |(_, it)| it)),
                    }
                }
                _ => {
                    word.is_literal &=
                        !if quote.is_some() { "$`" } else { "$`<>|&;()*?[{" }.contains(letter);
                    word.text.push(letter);
                }
            }
        }
        if quote.is_some() {
            let line = text[..start].matches('\n').count() + 1;
            return Err(ArgumentsError(format!("line {line}: a quote is never closed; close it")));
        }
        word.span.end = letters.peek().map_or(text.len(), |(end, _)| *end);
        words.push(word);
    }
    Ok(words)
}

/// Kubernetes reads `_` in a flag's name as `-`.
fn canonical(name: &str) -> String {
    name.trim_start_matches('-').replace('_', "-")
}

fn flags(words: Vec<Word>) -> Vec<Flag> {
    let (mut flags, mut words) = (Vec::new(), words.into_iter().peekable());
    while let Some(Word { text, mut span, mut is_literal }) = words.next() {
        let (name, value) = match text.split_once('=') {
            _ if !text.starts_with('-') => continue,
            Some((name, value)) => (name, value.to_owned()),
            None => {
                let value = words.next_if(|it| !it.text.starts_with('-'));
                value.iter().for_each(|it| {
                    (span.end, is_literal) = (it.span.end, is_literal && it.is_literal)
                });
                (text.as_str(), value.map(|it| it.text).unwrap_or_default())
            }
        };
        flags.push(Flag { name: canonical(name), value, span, is_literal });
    }
    flags
}

impl FromStr for Arguments {
    type Err = ArgumentsError;

    fn from_str(text: &str) -> Result<Self, ArgumentsError> {
        check_line_endings(text)?;
        Ok(Self { text: text.into(), flags: flags(words(text)?) })
    }
}

impl Arguments {
    /// Every value of a flag, in order.
    pub fn get(&self, name: &str) -> Vec<&str> {
        self.named(name).map(|flag| flag.value.as_str()).collect()
    }

    /// Leaves one occurrence of a flag, with this value. An empty value removes it.
    ///
    /// # Errors
    /// If the name is not a flag's, or the value has a control character, which no reader of the
    /// file would pass on whole.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), ArgumentsError> {
        let name = &canonical(name);
        let refuse = |why: String| Err(ArgumentsError(why));
        if !is_name(&name.to_ascii_lowercase(), "-.") {
            return refuse(format!("{name:?} is not the name of a flag"));
        } else if value.contains(char::is_control) {
            return refuse(format!("the value of --{name} has a control character; remove it"));
        }
        let escape = |it| "\"\\$`".contains(it).then_some('\\').into_iter().chain([it]);
        let escaped: String = value.chars().flat_map(escape).collect();
        let (spelt, mut text) = (format!("--{name}=\"{escaped}\""), self.text.clone());
        let mut present: Vec<_> = self.named(name).collect();
        match present.pop_if(|_| !value.is_empty()) {
            Some(last) if last.value == value && last.is_literal => {}
            Some(last) => text.replace_range(last.span.clone(), &spelt),
            None if value.is_empty() => {}
            None => {
                let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
                let is_open =
                    !text.trim_start_matches('\u{feff}').is_empty() && !text.ends_with('\n');
                // A backslash at the very end would join the new line to the last.
                let gap =
                    if text.trim_end_matches(['\r', '\n']).ends_with('\\') { " " } else { "" };
                text += &format!("{}{gap}{spelt}{ending}", if is_open { ending } else { "" });
            }
        }
        for flag in present.iter().rev() {
            text.replace_range(with_its_line(&text, flag.span.clone()), "");
        }
        // Stray words and backslashes can make an edit spill over, and then it is not made.
        let edited: Self = text.parse()?;
        let others = |file: &Self| {
            let flags = file.flags.iter().filter(|it| it.name != *name);
            flags.map(|it| (it.name.clone(), it.value.clone())).collect::<Vec<_>>()
        };
        let wanted = Some(value).filter(|it| !it.is_empty());
        if others(&edited) != others(self) || edited.get(name) != wanted.as_slice() {
            let remedy = "put each flag on a line of its own";
            return refuse(format!(
                "--{name} cannot be set without changing another flag; {remedy}"
            ));
        }
        *self = edited;
        Ok(())
    }

    /// Whether a process with these arguments has what the file says. Its launcher may add flags of
    /// its own, but none of those that we manage.
    pub(super) fn is_in_effect(&self, running: &[String], managed: &[&str]) -> bool {
        let texts = running.iter().map(|it| it.trim_matches(STRAYS)).filter(|it| !it.is_empty());
        let words = texts.map(|it| Word { text: it.into(), span: 0..0, is_literal: true });
        let running = Self { text: String::new(), flags: flags(words.collect()) };
        let agrees = |name: &str| {
            let [mut ours, mut theirs] = [self, &running].map(|it| it.get(name));
            ours.dedup();
            theirs.dedup();
            self.named(name).any(|flag| !flag.is_literal)
                || if managed.contains(&name) { ours == theirs } else { theirs.ends_with(&ours) }
        };
        self.flags.iter().map(|flag| flag.name.as_str()).chain(managed.iter().copied()).all(agrees)
    }

    /// Whether it has characters that its launcher would have to drop.
    pub(super) fn has_strays(&self) -> bool {
        self.text.contains(STRAYS)
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Flag> {
        let name = canonical(name);
        self.flags.iter().filter(move |flag| flag.name == name)
    }
}

/// The whole line, if the span is all that is on it.
fn with_its_line(text: &str, span: Range<usize>) -> Range<usize> {
    let before = text[..span.start].trim_end_matches([' ', '\t']);
    let after = text[span.end..].trim_start_matches([' ', '\t', '\r']);
    let is_alone = (before.ends_with('\n') || before.trim_start_matches('\u{feff}').is_empty())
        && (after.is_empty() || after.starts_with('\n'));
    if is_alone { before.len()..text.len() - after.len().saturating_sub(1) } else { span }
}

impl fmt::Display for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
