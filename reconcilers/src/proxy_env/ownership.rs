//! Whose an entry is, by our records and by `managedFields`.

use serde_json::Value;

use super::{
    Identity,
    managed::{Fields, Hold, Location},
    record::Record,
    shape::Manager,
};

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

struct Party<'a> {
    who: Who,
    applies: bool,
    position: usize,
    fields: Fields<'a>,
    /// How many templates deep the pod template is.
    depth: usize,
}

pub(super) struct Ownership<'a> {
    identity: &'a Identity,
    parties: Vec<Party<'a>>,
    /// From the pod template, and from the workload itself.
    pub(super) records: [Record; 2],
}

/// Who has what of one entry.
pub(super) struct Holders<'a>(Vec<(&'a Party<'a>, Hold)>);

impl Holders<'_> {
    /// Whether our own apply holds it, and whether anyone else does.
    pub(super) fn ours_and_others(&self) -> (bool, bool) {
        let parties = || self.0.iter().map(|(party, _)| party.is_our_apply());
        (parties().any(|is_ours| is_ours), parties().any(|is_ours| !is_ours))
    }
}

impl Party<'_> {
    fn owns_record(&self, key: &str) -> bool {
        self.fields.template(self.depth).is_some_and(|it| it.annotations().any(|it| it == key))
    }

    fn is_our_apply(&self) -> bool {
        self.who == Who::Us && self.applies
    }
}

impl<'a> Ownership<'a> {
    pub(super) fn new(
        identity: &'a Identity,
        managers: &'a [Manager],
        template: &str,
        records: [Record; 2],
    ) -> Self {
        let depth = template.matches("/spec").count();
        let party = |(position, entry): (usize, &'a Manager)| {
            let fields = serde_json::from_str(entry.fields.as_ref()?.get()).ok()?;
            let who = match &entry.manager {
                name if *name == identity.manager => Who::Us,
                name if identity.predecessors.contains(name) => Who::Predecessor,
                _ => Who::Other,
            };
            Some(Party { who, applies: entry.operation == "Apply", position, fields, depth })
        };
        let parties = managers
            .iter()
            .enumerate()
            .filter(|(_, it)| it.subresource.is_empty())
            .filter_map(party);
        Self { identity, parties: parties.collect(), records }
    }

    pub(super) fn holders(&self, at: &Location) -> Holders<'_> {
        let holding = self
            .parties
            .iter()
            .filter_map(|it| Some((it, it.fields.template(it.depth)?.hold(at)?)));
        Holders(holding.collect())
    }

    pub(super) fn standing(
        &self,
        at: &Location,
        Holders(holders): &Holders,
        entry: &Value,
        digest: u32,
    ) -> Standing {
        let container = at.container.map_or("", |(_, name)| name);
        let owners: Vec<_> = holders
            .iter()
            .filter(|(_, hold)| *hold == Hold::Content)
            .map(|(party, _)| party)
            .collect();
        let by = |who| owners.iter().any(|party| party.who == who);
        // An installer that sets the very same value shares it with us, and it must outlive ours.
        let shared = by(Who::Us)
            && owners.iter().any(|it| {
                it.who == Who::Other && it.applies && !it.owns_record(&self.identity.manager)
            });
        let recorded = self.records.iter().any(|record| record.has(container, at.name, digest));
        let is_empty =
            entry.as_object().is_some_and(|fields| fields.len() == 1) && owners.is_empty();

        if is_empty && self.records[0].names(container, at.name) {
            Standing::Emptied
        } else if is_empty
            && !holders.is_empty()
            && holders.iter().all(|(party, _)| party.who == Who::Us)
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

    /// Whether an apply that leaves out our annotations would remove them.
    pub(super) fn only_our_apply_has_notes(&self) -> bool {
        let key = &self.identity.manager;
        let has_notes = |party: &Party| {
            party.owns_record(key) || party.fields.annotations().any(|it| it.starts_with(key))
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
