//! The words in which the tables say what the server demands of a type.

use super::place::Place;
use crate::api::formats::Format;

/// The names of fields, or dotted paths, with spaces between them.
type Fields = &'static str;

/// Unless it says otherwise, a rule passes over a field that is absent, and applies to each item
/// of a list.
pub(crate) enum Rule {
    Needs(Fields),
    Is(Fields, Format),
    Among(Fields, &'static [&'static str]),
    Between(Fields, i64, i64),
    AtLeast(Fields, i64),
    /// Of the string, list or map as a whole.
    Longest(Fields, usize),
    Keys(Fields, Format),
    Labels(Fields),
    /// A port's number or name.
    Port(Fields),
    /// A list, and the fields that tell its items apart.
    Unique(Fields, &'static [&'static str]),
    ExactlyOne(Fields),
    AtMostOne(Fields),
    /// They may be set only while another field has this value.
    OnlyIf(Fields, &'static str, &'static str),
    /// They are set exactly while another field has this value.
    Iff(Fields, &'static str, &'static str),
    /// An update cannot change them.
    Fixed(Fields),
    /// The schema calls them required, or lists their values, but the server does not check that.
    Lax(Fields),
    /// The server does not look inside them, or not as it does elsewhere at this type.
    Opaque(Fields),
    /// Nothing is checked in a status but for its type's own rules, and those of these fields.
    Enter(Fields),
    /// Setting them earns this warning.
    Deprecated(Fields, &'static str),
    Also(fn(&Place)),
}

impl Rule {
    /// Those that it names.
    pub(crate) fn fields(&self) -> impl Iterator<Item = &'static str> {
        use Rule::*;
        let fields = match *self {
            Needs(it)
            | Is(it, _)
            | Among(it, _)
            | Between(it, ..)
            | AtLeast(it, _)
            | Longest(it, _)
            | Keys(it, _)
            | Labels(it)
            | Port(it)
            | Unique(it, _)
            | ExactlyOne(it)
            | AtMostOne(it)
            | OnlyIf(it, ..)
            | Iff(it, ..)
            | Fixed(it)
            | Lax(it)
            | Opaque(it)
            | Enter(it)
            | Deprecated(it, _) => it,
            Also(_) => "",
        };
        fields.split_whitespace()
    }

    pub(super) fn check(&self, it: &Place) {
        let each = |fields: Fields, check: &dyn Fn(&Place)| {
            fields.split_ascii_whitespace().for_each(|field| check(&it.at(field)));
        };
        match *self {
            Self::Needs(fields) => each(fields, &|it| it.need()),
            Self::Is(fields, format) => each(fields, &|it| it.is(format)),
            Self::Among(fields, allowed) => each(fields, &|it| it.among(allowed)),
            Self::Between(fields, least, most) => each(fields, &|it| it.between(least, most)),
            Self::AtLeast(fields, least) => each(fields, &|it| it.at_least(least)),
            Self::Longest(fields, most) => each(fields, &|it| it.longest(most)),
            Self::Keys(fields, format) => each(fields, &|it| it.keys_are(format)),
            Self::Labels(fields) => each(fields, &|it| it.is_labels()),
            Self::Port(fields) => each(fields, &|it| it.is_port()),
            Self::Unique(fields, keys) => each(fields, &|it| it.unique(keys)),
            Self::ExactlyOne(fields) => choice(it, fields, true),
            Self::AtMostOne(fields) => choice(it, fields, false),
            Self::OnlyIf(_, other, value) if it[other] == value => {}
            Self::Iff(fields, other, value) if it[other] == value => each(fields, &|it| it.need()),
            Self::OnlyIf(fields, other, value) | Self::Iff(fields, other, value) => {
                each(fields, &|it| {
                    if it.is_set() {
                        it.forbidden(&format!("may only be set when `{other}` is '{value}'"));
                    }
                })
            }
            Self::Fixed(fields) => each(fields, &|it| it.fixed()),
            Self::Deprecated(fields, text) => each(fields, &|it| {
                if it.is_set() {
                    it.warn(text);
                }
            }),
            Self::Also(check) => check(it),
            Self::Lax(_) | Self::Opaque(_) | Self::Enter(_) => {}
        }
    }
}

pub(crate) fn choice(it: &Place, fields: Fields, is_needed: bool) {
    let mut set = fields.split_ascii_whitespace().filter(|field| it.at(field).is_set());
    let Some(first) = set.next() else {
        if is_needed {
            let message = format!("Required value: must have one of {}", fields.replace(' ', ", "));
            it.report(|out, at| out.add("FieldValueRequired", at, message));
        }
        return;
    };
    set.for_each(|other| {
        it.at(other).forbidden(&format!("may not be set together with `{first}`"))
    });
}
