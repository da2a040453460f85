//! The middle of some measurements.

use std::cmp::Ordering;

pub fn median<T: Copy + PartialOrd>(values: impl IntoIterator<Item = T>) -> T {
    median_by(values, |value| *value)
}

pub fn median_by<T, K: PartialOrd>(values: impl IntoIterator<Item = T>, key: fn(&T) -> K) -> T {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(|a, b| key(a).partial_cmp(&key(b)).unwrap_or(Ordering::Equal));
    values.swap_remove(values.len() / 2)
}
