//! Whose an entry is, by our records and by `managedFields`.

use serde_json::Value;

use super::{Identity, record::Record, shape::Manager};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    Ours,
    /// A predecessor's, and not in our records yet.
    Inherited,
    /// The user's.
    Theirs,
    /// The user's, who emptied one of ours.
    Emptied,
}

#[derive(Clone, Copy, PartialEq)]
enum Who {
    Us,
    Predecessor,
    Other,
}

struct Party {
    who: Who,
    applies: bool,
    position: usize,
    /// Its fields on the workload's own metadata, and in the pod template.
    metadata: Value,
    template: Value,
}

pub(super) struct Ownership<'a> {
    identity: &'a Identity,
    parties: Vec<Party>,
    /// From the pod template, and from the workload itself.
    pub(super) records: [Record; 2],
}

/// Where an entry is in a pod template.
pub(super) struct Location<'a> {
    /// `containers` or `initContainers`, and a name; `None` for a volume.
    pub(super) container: Option<(&'a str, &'a str)>,
    pub(super) list: &'a str,
    pub(super) key: &'a str,
    pub(super) name: &'a str,
}

fn keyed(key: &str, name: &str) -> String {
    format!("k:{{\"{key}\":{}}}", Value::from(name))
}

impl Party {
    fn fields(&self, at: &Location) -> &Value {
        let spec = &self.template["f:spec"];
        let holder = at
            .container
            .map_or(spec, |(list, name)| &spec[format!("f:{list}")][keyed("name", name)]);
        &holder[format!("f:{}", at.list)][keyed(at.key, at.name)]
    }

    fn owns_content(&self, at: &Location) -> bool {
        let key = format!("f:{}", at.key);
        self.fields(at)
            .as_object()
            .is_some_and(|it| it.keys().any(|field| field != "." && *field != key))
    }

    fn owns_record(&self, key: &str) -> bool {
        self.template["f:metadata"]["f:annotations"].get(format!("f:{key}")).is_some()
    }

    fn is_our_apply(&self) -> bool {
        self.who == Who::Us && self.applies
    }
}

impl<'a> Ownership<'a> {
    pub(super) fn new(
        identity: &'a Identity,
        managers: &[Manager],
        template: &str,
        records: [Record; 2],
    ) -> Self {
        let pointer = template.replace('/', "/f:");
        let party = |(position, entry): (usize, &Manager)| {
            let mut fields: Value = serde_json::from_str(entry.fields.as_ref()?.get()).ok()?;
            let who = match &entry.manager {
                name if *name == identity.manager => Who::Us,
                name if identity.predecessors.contains(name) => Who::Predecessor,
                _ => Who::Other,
            };
            let [metadata, template] = ["/f:metadata", &pointer]
                .map(|it| fields.pointer_mut(it).map(Value::take).unwrap_or_default());
            Some(Party { who, applies: entry.operation == "Apply", position, metadata, template })
        };
        let parties = managers
            .iter()
            .enumerate()
            .filter(|(_, it)| it.subresource.is_empty())
            .filter_map(party);
        Self { identity, parties: parties.collect(), records }
    }

    pub(super) fn standing(&self, at: &Location, entry: &Value, digest: u32) -> Standing {
        let container = at.container.map_or("", |(_, name)| name);
        let owners: Vec<_> = self.parties.iter().filter(|party| party.owns_content(at)).collect();
        let by = |who| owners.iter().any(|party| party.who == who);
        // An installer that sets the very same value shares it with us, and it must outlive ours.
        let shared = by(Who::Us)
            && owners.iter().any(|it| {
                it.who == Who::Other && it.applies && !it.owns_record(&self.identity.manager)
            });
        let recorded = self.records.iter().any(|record| record.has(container, at.name, digest));
        let is_empty =
            entry.as_object().is_some_and(|fields| fields.len() == 1) && owners.is_empty();
        let mut holders =
            self.parties.iter().filter(|party| !party.fields(at).is_null()).peekable();
        if is_empty && self.records[0].names(container, at.name) {
            Standing::Emptied
        } else if is_empty && holders.peek().is_some() && holders.all(|party| party.who == Who::Us)
        {
            // What is left when an installer forces its value over ours, and later drops it.
            Standing::Ours
        } else if !shared && (recorded || by(Who::Us)) {
            Standing::Ours
        } else if by(Who::Predecessor) && !by(Who::Other) {
            Standing::Inherited
        } else {
            Standing::Theirs
        }
    }

    /// Whether our own apply holds an entry, and whether anyone else does.
    pub(super) fn holders(&self, at: &Location) -> (bool, bool) {
        let holding = || self.parties.iter().filter(|party| !party.fields(at).is_null());
        (holding().any(Party::is_our_apply), holding().any(|party| !party.is_our_apply()))
    }

    /// Whether an apply that leaves out our annotations would remove them.
    pub(super) fn only_our_apply_has_notes(&self) -> bool {
        let prefix = format!("f:{}", self.identity.manager);
        let has_notes = |party: &Party| {
            let annotations = party.metadata["f:annotations"].as_object();
            party.owns_record(&self.identity.manager)
                || annotations.is_some_and(|it| it.keys().any(|key| key.starts_with(&prefix)))
        };
        self.parties.iter().all(|party| has_notes(party) == party.is_our_apply())
    }

    /// The positions in `managedFields` of applies by us or a predecessor, and whether one is ours.
    pub(super) fn applies(&self) -> (Vec<usize>, bool) {
        let applies = self.parties.iter().filter(|party| party.applies && party.who != Who::Other);
        (
            applies.map(|party| party.position).collect(),
            self.parties.iter().any(Party::is_our_apply),
        )
    }
}
