//! Sets of up to 64 things, as the bits of a word.

/// A word with its lowest `count` bits set, for a count from 1 to 64.
#[inline(always)]
pub fn low_bits(count: usize) -> u64 {
    u64::MAX >> (64 - count)
}

/// The positions of a word's set bits, lowest first.
#[inline(always)]
pub fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let position = bits.lowest_one()? as usize;
        bits &= bits - 1;
        Some(position)
    })
}

/// The longest ranges of adjacent set bits, lowest first.
pub fn stretches(mut bits: u64) -> impl Iterator<Item = core::ops::Range<usize>> {
    core::iter::from_fn(move || {
        let start = bits.lowest_one()? as usize;
        let end = start + (bits >> start).trailing_ones() as usize;
        bits &= !low_bits(end);
        Some(start..end)
    })
}

/// The position of the first set bit from `from` on, in a row of words.
#[inline]
pub fn next_one(words: impl Iterator<Item = u64>, from: usize) -> Option<usize> {
    words.enumerate().skip(from / 64).find_map(|(index, word)| {
        ones(word & u64::MAX << from.saturating_sub(64 * index)).next().map(|bit| 64 * index + bit)
    })
}
