//! What each in-memory cache reports of itself.

/// `size` and `capacity` are in the unit of the cache's setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheUsage {
    /// How often something was wanted, and had to be made or read again.
    pub misses: u64,
    pub size: u64,
    pub capacity: u64,
}
