//! When a certificate is made, served and dropped. Each signs itself, and the API server is given all.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use rcgen::{CertificateParams, ExtendedKeyUsagePurpose, KeyPair};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const LIFETIME: SignedDuration = SignedDuration::from_hours(24 * 365);
const RENEWED_AFTER: SignedDuration = SignedDuration::from_hours(24 * 240);
/// By then every API server has heard of a new one.
const SERVED_AFTER: SignedDuration = SignedDuration::from_mins(1);

pub(super) type Names = BTreeSet<String>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Certificate {
    names: Names,
    /// In seconds since 1970.
    issued: i64,
    /// Both in PEM.
    pub(super) certificate: String,
    pub(super) key: String,
}

/// Oldest first.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Certificates(Vec<Certificate>);

impl Certificate {
    fn issue(names: &Names, now: Timestamp) -> Result<Self, rcgen::Error> {
        let mut terms = CertificateParams::new(Vec::from_iter(names.iter().cloned()))?;
        let epoch = rcgen::date_time_ymd(1970, 1, 1);
        let date = |span| epoch + (now.as_duration() + span).unsigned_abs();
        // The API server's clock may be behind ours.
        (terms.not_before, terms.not_after) = (date(-DAY), date(LIFETIME));
        terms.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let (key, issued) = (KeyPair::generate()?, now.as_second());
        // Verifiers look an issuer up by its name.
        terms.distinguished_name.push(rcgen::DnType::CommonName, format!("webhooks {issued}"));
        let certificate = terms.self_signed(&key)?.pem();
        Ok(Self { names: names.clone(), issued, certificate, key: key.serialize_pem() })
    }

    fn age(&self, now: Timestamp) -> SignedDuration {
        SignedDuration::from_secs(now.as_second().saturating_sub(self.issued))
    }

    fn is_good(&self, names: &Names, now: Timestamp) -> bool {
        self.names.is_superset(names) && (-DAY..LIFETIME).contains(&self.age(now))
    }
}

impl Certificates {
    /// With a new one if that is due, and without those that no replica can still be serving.
    pub(super) fn renewed(&self, names: &Names, now: Timestamp) -> Result<Self> {
        let mut all = self.0.clone();
        let is_fresh = |it: &Certificate| it.is_good(names, now) && it.age(now) < RENEWED_AFTER;
        if !all.iter().any(is_fresh) {
            all.push(Certificate::issue(names, now).map_err(Error::other)?);
        }
        let established = all.iter().rposition(|it| is_fresh(it) && it.age(now) > DAY);
        Ok(Self(all.split_off(established.unwrap_or(0))))
    }

    /// What the API server is to trust.
    pub(super) fn bundle(&self) -> String {
        self.0.iter().map(|it| &*it.certificate).collect()
    }

    /// The newest that has had time to be trusted, or else the one that has had the most.
    pub(super) fn to_serve(&self, names: &Names, now: Timestamp) -> Option<&Certificate> {
        let mut good = self.0.iter().filter(|it| it.is_good(names, now));
        good.clone().rfind(|it| it.age(now) >= SERVED_AFTER).or_else(|| good.next())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_served_has_long_been_trusted_and_never_expires() {
        let (names, start) =
            (Names::from(["a.b.svc".into()]), Timestamp::from_second(1 << 30).unwrap());
        let mut all = Certificates::default().renewed(&names, start).unwrap();
        let mut served = BTreeSet::new();
        for hour in (1..24 * 1000).step_by(7) {
            let (now, trusted) = (start + SignedDuration::from_hours(hour), all.bundle());
            let last = all.to_serve(&names, now).unwrap().certificate.clone();
            all = all.renewed(&names, now).unwrap();
            let next = all.to_serve(&names, now).unwrap();
            assert!(trusted.contains(&next.certificate) && all.bundle().contains(&last), "{hour}");
            assert!(next.age(now) < LIFETIME - DAY * 100 && all.0.len() <= 2, "{hour}");
            served.insert(next.issued);
        }
        assert_eq!(served.len(), 5);
    }

    #[test]
    fn a_new_name_is_served_at_once() {
        let ([old, new], now) = (
            ["a.svc", "192.0.2.1"].map(|it| Names::from([it.into()])),
            Timestamp::UNIX_EPOCH + LIFETIME,
        );
        let all = Certificates::default().renewed(&old, now).unwrap().renewed(&new, now).unwrap();
        assert_eq!(all.to_serve(&new, now).unwrap().names, new);
    }
}
