//! The operator's settings for how much work one server takes on.

use serde::{Deserialize, Serialize};

/// With fewer connections, some share of them would round down to zero.
const CONNECTIONS_MIN: u32 = 16;

/// The limits of one server. Each tenant gets only a part, so that it cannot starve the others.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LoadLimits {
    /// Open HTTP connections. Requests and waiters get fewer, so that some stay free.
    pub connections: u32,
    /// How long a new connection has to send its first request's headers.
    pub header_seconds: u32,
    /// How long a request's body may take to arrive, once there is room for it.
    pub body_seconds: u32,
    /// How long a connection may wait between requests, or leave an answer unread.
    pub idle_seconds: u32,
    pub requests: u32,
    pub tenant_requests: u32,
    /// Calls that wait for a card, and event streams. They do not count as requests.
    pub tenant_waiters: u32,
    /// Bytes of large request bodies being read or worked on. Large answers get as much again,
    /// and the bodies of calls that wait for a person get half as much.
    pub body_bytes: u32,
    /// One run or member gets a quarter of this.
    pub tenant_body_bytes: u32,
}

impl Default for LoadLimits {
    fn default() -> Self {
        Self {
            connections: 16_384,
            header_seconds: 10,
            body_seconds: 30,
            // Longer than the minute after which most load balancers close their own end.
            idle_seconds: 75,
            requests: 2048,
            tenant_requests: 512,
            tenant_waiters: 4096,
            body_bytes: 512 << 20,
            tenant_body_bytes: 128 << 20,
        }
    }
}

impl LoadLimits {
    /// Lowers the limits on requests and waiters until they fit in `connections`.
    pub(super) fn fitted(mut self) -> Self {
        self.connections = self.connections.max(CONNECTIONS_MIN);
        let requests_max = self.connections / 8 * 3;
        if self.requests > requests_max {
            self.requests = requests_max;
            self.tenant_requests = self.tenant_requests.min(requests_max / 2);
        }
        self.tenant_waiters = self.tenant_waiters.min(self.waiters() / 2);
        self
    }

    /// An eighth of the connections is left for health checks, and for refusals.
    pub(super) fn waiters(&self) -> u32 {
        self.connections - self.connections / 8 - self.requests
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_and_waiters_are_lowered_to_fit_the_connections() {
        for (connections, expected) in
            [(16_384, [2048, 512, 4096]), (1024, [384, 192, 256]), (0, [6, 3, 4])]
        {
            let limits = LoadLimits { connections, ..LoadLimits::default() }.fitted();
            assert_eq!([limits.requests, limits.tenant_requests, limits.tenant_waiters], expected);
        }
    }
}
