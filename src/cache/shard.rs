//! Divides a build's compiles among machines. Each machine works the division out alone, and all get the same one.

use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, fmt, str::FromStr};

/// The most jobs that a GitHub Actions matrix can have.
const MOST_SHARDS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// Which shard this is, counted from 1.
    number: usize,
    of: usize,
}

/// One compile of a build.
#[derive(Debug, Clone)]
pub struct Piece {
    pub name: String,
    /// How long it took in an earlier build.
    pub seconds: Option<f64>,
    /// The size of its source.
    pub bytes: u64,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text
            .split_once('/')
            .and_then(|(number, of)| Some((number.trim().parse().ok()?, of.trim().parse().ok()?)));
        match parts {
            Some((number, of @ 1..=MOST_SHARDS)) if (1..=of).contains(&number) => Ok(Self { number, of }),
            Some((_, of @ 1..=MOST_SHARDS)) => Err(format!("the shards of {of} are 1/{of} to {of}/{of}")),
            _ => Err(format!("write it like 2/4, for the second of four; there are at most {MOST_SHARDS}")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.of)
    }
}

impl Shard {
    pub fn number(self) -> usize {
        self.number
    }

    pub fn count(self) -> usize {
        self.of
    }

    /// Whether this shard takes each of the pieces.
    pub fn share_of(self, pieces: &[Piece]) -> Vec<bool> {
        deal(pieces, self.of).into_iter().map(|hand| hand == self.number - 1).collect()
    }

    /// Whether this shard takes a compile, by a hash of its name. Used when it is in no known list of compiles.
    pub fn takes_by_name(self, name: &str) -> bool {
        scatter(name) % self.of == self.number - 1
    }
}

fn scatter(name: &str) -> usize {
    let digest = blake3::hash(name.as_bytes());
    digest.as_bytes()[..3].iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte))
}

/// Returns the shard of each piece, counted from 0. As in dealing cards, a shard's share is called its hand.
fn deal(pieces: &[Piece], hands: usize) -> Vec<usize> {
    let timed: Vec<u64> = pieces.iter().filter_map(|piece| Some((piece.seconds? * 1e3) as u64 + 1)).collect();
    let usual = timed.iter().sum::<u64>().checked_div(timed.len() as u64);
    let weight =
        |at: usize| pieces[at].seconds.map(|seconds| (seconds * 1e3) as u64 + 1).or(usual).unwrap_or(1);
    // Similar generated kernels have sources of similar size, so this order spreads each kind over the shards.
    let mut order: Vec<usize> = (0..pieces.len()).collect();
    order.sort_by_key(|at| (Reverse((weight(*at), pieces[*at].bytes)), &pieces[*at].name));
    let mut loads = vec![0; hands];
    let mut dealt = vec![0; pieces.len()];
    for (turn, at) in order.iter().copied().enumerate() {
        // With no timings, the deal reverses direction each round, so that no hand always gets the largest piece.
        let back_and_forth =
            if (turn / hands).is_multiple_of(2) { turn % hands } else { hands - 1 - turn % hands };
        dealt[at] = usual.and((0..hands).min_by_key(|hand| loads[*hand])).unwrap_or(back_and_forth);
        loads[dealt[at]] += weight(at);
    }
    // Rotate the hands by a hash, or a build of many small libraries would give the first file of each to shard 1.
    let turn = order.first().map_or(0, |first| scatter(&pieces[*first].name));
    dealt.into_iter().map(|hand| (hand + turn) % hands).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn reads_a_shard_or_says_what_there_is() {
        assert_eq!(" 2 / 4 ".parse(), Ok(Shard { number: 2, of: 4 }));
        assert!(["0/4", "5/4"].iter().all(|text| text.parse::<Shard>().unwrap_err().contains("1/4 to 4/4")));
        assert!(["2", "1/0", "1/257", "-1/4", "a/b"].iter().all(|text| text.parse::<Shard>().is_err()));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn shares_are_even_and_do_not_depend_on_the_order(
            sizes in prop::collection::vec((1..400u32, 0..900u64), 1..60), hands in 1..9usize, is_timed: bool,
        ) {
            let piece = |(at, (seconds, bytes)): (usize, &(u32, u64))| Piece { name: at.to_string(), seconds: is_timed.then_some(f64::from(*seconds)), bytes: *bytes };
            let mut pieces: Vec<Piece> = sizes.iter().enumerate().map(piece).collect();
            let dealt = deal(&pieces, hands);
            let mut loads = vec![0.0; hands];
            for (piece, hand) in pieces.iter().zip(&dealt) { loads[*hand] += piece.seconds.unwrap_or(1.0); }
            loads.sort_by(f64::total_cmp);
            let largest = pieces.iter().filter_map(|piece| piece.seconds).fold(1.0, f64::max);
            prop_assert!(loads[hands - 1] - loads[0] <= largest + 0.1, "{loads:?}");
            pieces.reverse();
            prop_assert!(deal(&pieces, hands).into_iter().rev().eq(dealt));
        }
    }
}
