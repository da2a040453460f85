//! Counts bytes that are in memory already, and so gain nothing by waiting for room.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lockgate_api::{Error, Result};

/// What it holds, up to its `max`, counts against the wider limit that it is a part of.
#[derive(Debug)]
pub(crate) struct ByteLimit {
    /// Locked before that of the wider limit.
    used: Mutex<usize>,
    max: usize,
    refusal: fn() -> Error,
    wider: Option<Arc<ByteLimit>>,
}

/// Bytes that count against a limit, and each wider one, until this is dropped.
#[derive(Debug)]
pub(crate) struct ByteCharge {
    limit: Arc<ByteLimit>,
    bytes: usize,
}

impl ByteLimit {
    pub fn new(max: u32, refusal: fn() -> Error, wider: Option<&Arc<Self>>) -> Arc<Self> {
        let (used, max) = (Mutex::new(0), max.max(1) as usize);
        Arc::new(Self { used, max, refusal, wider: wider.cloned() })
    }

    /// Something that is larger than the limit takes all of it.
    pub fn try_charge(self: &Arc<Self>, bytes: usize) -> Result<ByteCharge> {
        let bytes = bytes.min(self.max);
        self.try_add(bytes)?;
        Ok(ByteCharge { limit: Arc::clone(self), bytes })
    }

    /// Succeeds even if that exceeds the limit.
    pub fn charge(self: &Arc<Self>, bytes: usize) -> ByteCharge {
        let bytes = bytes.min(self.max);
        self.replace(0, bytes);
        ByteCharge { limit: Arc::clone(self), bytes }
    }

    /// Fails while this limit is exceeded.
    pub fn check(&self) -> Result<()> {
        if *self.used() > self.max { Err((self.refusal)()) } else { Ok(()) }
    }

    /// Fails while this limit or a wider one is exceeded.
    pub fn check_all(&self) -> Result<()> {
        self.check()?;
        self.wider.as_deref().map_or(Ok(()), Self::check_all)
    }

    fn try_add(&self, bytes: usize) -> Result<()> {
        let mut used = self.used();
        // A part may be larger than the whole, which it then gets to itself.
        if *used > 0 && *used + bytes > self.max {
            return Err((self.refusal)());
        }
        if let Some(wider) = &self.wider {
            wider.try_add(bytes.min(self.max))?;
        }
        *used += bytes;
        Ok(())
    }

    fn replace(&self, old: usize, new: usize) {
        let mut used = self.used();
        let before = (*used).min(self.max);
        *used = *used - old + new;
        if let Some(wider) = &self.wider {
            wider.replace(before, (*used).min(self.max));
        }
    }

    fn used(&self) -> MutexGuard<'_, usize> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ByteCharge {
    fn drop(&mut self) {
        self.limit.replace(self.bytes, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits() -> [Arc<ByteLimit>; 3] {
        let all = ByteLimit::new(15, || Error::TooMany("all"), None);
        let part = || ByteLimit::new(10, || Error::TooMany("part"), Some(&all));
        [part(), part(), all]
    }

    #[test]
    fn an_excess_stays_with_the_part_that_has_it() {
        let [greedy, other, _] = limits();
        let charges = [8, 8, 8].map(|bytes| greedy.charge(bytes));
        assert!(matches!(greedy.check(), Err(Error::TooMany("part"))));
        assert!(other.check_all().is_ok() && other.try_charge(5).is_ok());
        let _past_all = other.charge(6);
        assert!(other.check().is_ok());
        assert!(matches!(other.check_all(), Err(Error::TooMany("all"))));
        drop(charges);
        assert!(greedy.check_all().is_ok());
    }

    #[test]
    fn an_excess_counts_against_the_wider_limit_once_it_fits() {
        let [part, other, _] = limits();
        let (first, excess) = (part.charge(10), part.charge(10));
        drop(first);
        assert!(matches!(other.try_charge(6), Err(Error::TooMany("all"))));
        drop(excess);
        assert!(other.try_charge(10).is_ok());
    }

    #[test]
    fn a_refusal_by_a_wider_limit_charges_nothing() {
        let [first, second, _] = limits();
        let charge = first.try_charge(10).unwrap();
        assert!(matches!(second.try_charge(10), Err(Error::TooMany("all"))));
        drop(charge);
        assert!(second.try_charge(10).is_ok());
    }
}
