//! The two hashes of `.terraform.lock.hcl`.

use std::{collections::BTreeMap, fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};

use super::{Error, ParseError, Platform};

/// A SHA-256 of a plugin's package.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    /// `zh:`, of the archive's bytes.
    Archive([u8; 32]),
    /// `h1:`, of the names and contents of its files.
    Contents([u8; 32]),
}

impl Checksum {
    /// From each file's name and SHA-256.
    pub(super) fn of_files(files: &BTreeMap<String, [u8; 32]>) -> Self {
        let mut listing = Sha256::new();
        for (name, digest) in files {
            listing.update(format!("{}  {name}\n", hex::encode(digest)));
        }
        Self::Contents(listing.finalize().into())
    }
}

impl FromStr for Checksum {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || match text.split_once(':')? {
            ("zh", digits) => Some(Self::Archive(hex::decode(digits).ok()?.try_into().ok()?)),
            ("h1", digits) => {
                let bytes = BASE64_STANDARD.decode(digits).ok()?;
                Some(Self::Contents(bytes.try_into().ok()?))
            }
            _ => None,
        };
        parse().ok_or(ParseError(
            "a SHA-256 as in .terraform.lock.hcl: h1: and base64, or zh: and 64 hex digits",
        ))
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Archive(digest) => write!(f, "zh:{}", hex::encode(digest)),
            Self::Contents(digest) => write!(f, "h1:{}", BASE64_STANDARD.encode(digest)),
        }
    }
}

/// What a download must match: one of each list that is not empty. A lock file lists the hashes of
/// every platform, so the others mean nothing.
pub(super) struct Expected {
    pinned: Vec<Checksum>,
    announced: Vec<Checksum>,
}

impl Expected {
    pub(super) fn new(pinned: Vec<Checksum>, announced: Vec<Checksum>) -> Result<Self, Error> {
        if pinned.is_empty() && announced.is_empty() {
            return Err(Error::NoChecksum);
        }
        Ok(Self { pinned, announced })
    }

    /// Refuses what can be refused before the archive is opened.
    pub(super) fn check_archive(&self, zip: Checksum) -> Result<(), Error> {
        let needs_contents = |sum: &Checksum| matches!(sum, Checksum::Contents(_));
        self.judge(&[zip], |list| list.iter().any(needs_contents))
    }

    pub(super) fn check(&self, found: &[Checksum]) -> Result<(), Error> {
        self.judge(found, |_| false)
    }

    fn judge(&self, found: &[Checksum], wait: impl Fn(&[Checksum]) -> bool) -> Result<(), Error> {
        let passes = |list| wait(list) || allows(list, found);
        if !passes(&self.announced) {
            return Err(Error::Damaged { found: show(found) });
        }
        if !passes(&self.pinned) {
            return Err(Error::NotPinned {
                found: show(found),
                platform: Platform::current().to_string(),
            });
        }
        Ok(())
    }
}

pub(super) fn allows(list: &[Checksum], found: &[Checksum]) -> bool {
    list.is_empty() || list.iter().any(|sum| found.contains(sum))
}

pub(super) fn show(sums: &[Checksum]) -> String {
    let shown: Vec<_> = sums.iter().map(Checksum::to_string).collect();
    shown.join(" and ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_reads_back_and_must_be_whole() {
        for sum in [
            Checksum::Archive([0xfb; 32]),
            Checksum::Contents([0xfb; 32]),
        ] {
            let text = sum.to_string();
            assert_eq!(text.parse::<Checksum>().unwrap(), sum);
            for part in [&text[3..], &text[..text.len() - 4], &text[..3]] {
                assert!(part.parse::<Checksum>().is_err(), "{part}");
            }
        }
    }
}
