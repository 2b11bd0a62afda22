//! Which rights each user has needed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde_json::{Value, json};

use super::rules::{Ask, Grant, expand};

/// The rights that each [`User`](crate::User) has used, has lacked, and was given but never needed.
///
/// A right reads like `list deployments.apps` or `create configmaps in default`.
#[derive(Clone, Debug, Default)]
pub struct RightsUsed(BTreeMap<String, Tally>);

#[derive(Clone, Debug, Default)]
struct Tally {
    granted: BTreeSet<Right>,
    used: BTreeSet<Right>,
    lacked: BTreeSet<Right>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    group: String,
    resource: String,
    namespace: String,
    verb: String,
}

impl Right {
    fn of(ask: &Ask) -> Self {
        let [group, resource, namespace, verb] =
            [ask.group, ask.resource, ask.namespace, ask.verb].map(String::from);
        Self { group, resource, namespace, verb }
    }

    fn covers(&self, used: &Self) -> bool {
        let fits = |own: &str, other: &str| {
            own == other || own.strip_suffix('*').is_some_and(|it| other.starts_with(it))
        };
        let by_part =
            self.resource.strip_prefix('*').is_some_and(|part| used.resource.ends_with(part));
        fits(&self.verb, &used.verb)
            && fits(&self.group, &used.group)
            && (fits(&self.resource, &used.resource) || by_part)
            && (self.namespace.is_empty() || self.namespace == used.namespace)
    }

    fn object(&self) -> String {
        let (plural, part) =
            self.resource.split_at(self.resource.find('/').unwrap_or(self.resource.len()));
        let after = |word: &str, text: &str| {
            if text.is_empty() { String::new() } else { format!("{word}{text}") }
        };
        format!("{plural}{}{part}{}", after(".", &self.group), after(" in ", &self.namespace))
    }
}

impl Tally {
    fn unused(&self) -> impl Iterator<Item = &Right> {
        self.granted.iter().filter(|it| !self.used.iter().any(|used| it.covers(used)))
    }
}

fn spelt<'a>(rights: impl IntoIterator<Item = &'a Right>) -> Vec<String> {
    rights.into_iter().map(|it| format!("{} {}", it.verb, it.object())).collect()
}

impl RightsUsed {
    /// The names of those who have made requests, such as `system:serviceaccount:default:my-operator`.
    pub fn users(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// What a user did.
    pub fn used(&self, user: &str) -> Vec<String> {
        spelt(self.0.get(user).into_iter().flat_map(|it| &it.used))
    }

    /// What it was refused.
    pub fn lacked(&self, user: &str) -> Vec<String> {
        spelt(self.0.get(user).into_iter().flat_map(|it| &it.lacked))
    }

    /// What its roles allow and it never did, without what every cluster allows it.
    pub fn unused(&self, user: &str) -> Vec<String> {
        spelt(self.0.get(user).into_iter().flat_map(Tally::unused))
    }

    /// In full if that takes only a few lines, and else counted.
    pub(crate) fn summary(&self) -> String {
        const LINES: usize = 12;
        let whole = self.to_string();
        if whole.lines().count() <= LINES {
            return whole;
        }
        let line = |(user, tally): (&String, &Tally)| {
            format!(
                "Rights of {}: {} used, {} never needed, {} lacked; --json lists them\n",
                user.escape_debug(),
                tally.used.len(),
                tally.unused().count(),
                tally.lacked.len()
            )
        };
        self.0.iter().map(line).collect()
    }

    pub(crate) fn to_json(&self) -> Value {
        let entry = |user| json!({"used": self.used(user), "unused": self.unused(user), "lacked": self.lacked(user)});
        self.users().map(|user| (user, entry(user))).collect()
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        for (user, theirs) in &other.0 {
            let ours = self.0.entry(user.clone()).or_default();
            for (ours, theirs) in [
                (&mut ours.granted, &theirs.granted),
                (&mut ours.used, &theirs.used),
                (&mut ours.lacked, &theirs.lacked),
            ] {
                ours.extend(theirs.difference(ours).cloned().collect::<Vec<_>>());
            }
        }
    }

    pub(super) fn note_grants(&mut self, user: &str, grants: &[Grant]) {
        let granted = &mut self.0.entry(user.into()).or_default().granted;
        for grant in grants.iter().filter(|it| !it.is_standard) {
            let asks = grant.rules.iter().flat_map(|rule| expand(rule, &grant.namespace));
            granted.extend(asks.map(|it| Right::of(&it)));
        }
    }

    pub(super) fn note(&mut self, user: &str, ask: &Ask, is_allowed: bool) {
        // Everyone may read discovery, and does.
        if let Some(tally) = self.0.get_mut(user).filter(|_| !is_allowed || !is_discovery(ask)) {
            if is_allowed { &mut tally.used } else { &mut tally.lacked }.insert(Right::of(ask));
        }
    }
}

fn is_discovery(ask: &Ask) -> bool {
    ["/api", "/openapi", "/version"].iter().any(|it| ask.resource.starts_with(it))
}

impl fmt::Display for RightsUsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (user, tally) in &self.0 {
            writeln!(f, "Rights of {}:", user.escape_debug())?;
            let lists: [(_, Vec<_>); 3] = [
                ("used", tally.used.iter().collect()),
                ("never needed", tally.unused().collect()),
                ("lacked", tally.lacked.iter().collect()),
            ];
            for (title, rights) in lists.iter().filter(|it| !it.1.is_empty()) {
                let groups = rights.chunk_by(|a, b| a.object() == b.object()).map(|same| {
                    let verbs: Vec<_> = same.iter().map(|it| it.verb.as_str()).collect();
                    format!("{} {}", verbs.join("/"), same[0].object())
                        .replace(char::is_control, " ")
                });
                crate::wrap::write_wrapped(f, &format!("  {title}:"), groups)?;
            }
        }
        Ok(())
    }
}
