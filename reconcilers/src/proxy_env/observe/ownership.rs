//! Whose an entry is, by our records and by `managedFields`.

use serde_json::Value;

use super::{
    managed::{Fields, Hold, Location},
    shape::Manager,
};
use crate::proxy_env::{
    model::{record::Record, workload::Standing},
    spec::Identity,
};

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
            let fields = serde_json::from_str(entry.fields_v1.as_ref()?.get()).ok()?;
            let who = match &entry.manager {
                name if *name == identity.manager => Who::Us,
                name if identity.predecessors.contains(name) => Who::Predecessor,
                _ => Who::Other,
            };
            Some(Party { who, applies: entry.operation == "Apply", position, fields, depth })
        };
        let of_the_object = managers.iter().enumerate().filter(|(_, it)| it.subresource.is_empty());
        let parties = of_the_object.filter_map(party);
        Self { identity, parties: parties.collect(), records }
    }

    pub(super) fn holders(&self, at: &Location) -> Holders<'_> {
        let hold = |it: &Party| it.fields.template(it.depth)?.hold(at);
        Holders(self.parties.iter().filter_map(|it| Some((it, hold(it)?))).collect())
    }

    pub(super) fn standing(
        &self,
        at: &Location,
        Holders(holders): &Holders,
        entry: &Value,
        digest: u32,
    ) -> Standing {
        let container = at.container.map_or("", |(_, name)| name);
        let owners: Vec<_> =
            holders.iter().filter(|it| it.1 == Hold::Content).map(|it| it.0).collect();
        let by = |who| owners.iter().any(|party| party.who == who);
        // An installer that sets the very same value shares it with us, and it must outlive ours.
        let is_installer = |it: &&Party| {
            it.who == Who::Other && it.applies && !it.owns_record(&self.identity.manager)
        };
        let shared = by(Who::Us) && owners.iter().any(is_installer);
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

    /// The positions in `managedFields` at which we or a predecessor hold something in the pod spec.
    pub(super) fn holdings(&self) -> Vec<usize> {
        let holds = |it: &&Party| {
            it.who != Who::Other && it.fields.template(it.depth).is_some_and(Fields::has_spec)
        };
        self.parties.iter().filter(holds).map(|party| party.position).collect()
    }

    /// The positions in `managedFields` of applies by us or a predecessor, and whether one is ours.
    pub(super) fn applies(&self) -> (Vec<usize>, bool) {
        let applies = self.parties.iter().filter(|party| party.applies && party.who != Who::Other);
        let positions = applies.map(|party| party.position).collect();
        (positions, self.parties.iter().any(Party::is_our_apply))
    }
}
