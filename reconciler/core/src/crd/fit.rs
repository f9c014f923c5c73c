//! Chooses what a CRD that would be too large goes without.

use std::collections::HashMap;

use serde_json::Value;

use super::structural::{self, Detail, Side};
use crate::schema::Shape;

/// etcd takes 1.5 MiB, and the API server adds to what it is sent.
const MAX_BYTES: usize = 1024 * 1024;
const ALL: usize = usize::MAX;
const DESCRIBED_LEVELS: [usize; 7] = [ALL, 8, 6, 4, 3, 2, 1];
const DEPTHS: [usize; 9] = [16, 12, 10, 8, 6, 4, 3, 2, 1];

/// The parts of a CRD that come from a provider's schemas.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part {
    For,
    Init,
    At,
}

/// What a CRD had to leave out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    pub descriptions: bool,
    /// The deep fields of `initProvider` or `atProvider` are not spelled out.
    pub depth: bool,
    /// Nor are those of `forProvider`.
    pub input_depth: bool,
}

/// How much is kept, in levels.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    described: usize,
    for_provider: usize,
    init_provider: usize,
    at_provider: usize,
}

impl Cut {
    const NONE: Self = Self {
        described: ALL,
        for_provider: ALL,
        init_provider: ALL,
        at_provider: ALL,
    };

    /// From the most detail to the least: descriptions go, the deep ones first, and then the depth
    /// of `initProvider`, of `atProvider` and last of `forProvider`.
    fn ladder() -> impl Iterator<Item = Self> {
        let cut = |for_provider, init_provider, at_provider| Self {
            for_provider,
            init_provider,
            at_provider,
            ..Self::NONE
        };
        let shallower = std::iter::once(Self::NONE)
            .chain(DEPTHS.map(|depth| cut(ALL, depth, ALL)))
            .chain(DEPTHS.map(|depth| cut(ALL, 1, depth)))
            .chain(DEPTHS.map(|depth| cut(depth, 1, 1)))
            .chain([cut(1, 0, 0), cut(0, 0, 0)]);
        let described = |described, cut| Self { described, ..cut };
        // The descriptions of the first level cost little, so they stay wherever they fit.
        DESCRIBED_LEVELS
            .map(|levels| described(levels, Self::NONE))
            .into_iter()
            .chain(shallower.flat_map(move |cut| [described(1, cut), described(0, cut)]))
    }

    fn detail(self, part: Part) -> Detail {
        let (described, depth) = match part {
            Part::For => (self.described, self.for_provider),
            Part::Init => (0, self.init_provider),
            Part::At => (self.described, self.at_provider),
        };
        Detail { described, depth }
    }

    pub(super) fn convert(self, part: Part, shape: &Shape) -> Value {
        let side = match part {
            Part::For | Part::Init => Side::Input,
            Part::At => Side::Output,
        };
        structural::convert(shape, side, self.detail(part))
    }

    /// The most detailed cut with which `parts` fit beside `other_bytes`.
    pub(super) fn choose(
        parts: &[(Part, &Shape)],
        other_bytes: usize,
    ) -> Result<(Self, Losses), String> {
        // Most steps change one part, and converting a large one is slow.
        let mut sizes = HashMap::new();
        let mut size = |cut: Self, wanted: &[Part]| -> usize {
            let parts = parts.iter().filter(|(part, _)| wanted.contains(part));
            let measure = |&(part, shape): &(Part, &Shape)| {
                *sizes
                    .entry((part, cut.detail(part)))
                    .or_insert_with(|| cut.convert(part, shape).to_string().len())
            };
            parts.map(measure).sum()
        };
        let all = [Part::For, Part::Init, Part::At];
        let cut = Self::ladder()
            .find(|cut| other_bytes + size(*cut, &all) <= MAX_BYTES)
            .ok_or("its descriptions alone are larger than a CRD can be")?;

        let whole = Self {
            described: cut.described,
            ..Self::NONE
        };
        let mut is_smaller = |a, b, parts: &[Part]| size(a, parts) < size(b, parts);
        let losses = Losses {
            descriptions: is_smaller(whole, Self::NONE, &all),
            depth: is_smaller(cut, whole, &[Part::Init, Part::At]),
            input_depth: is_smaller(cut, whole, &[Part::For]),
        };
        Ok((cut, losses))
    }
}
