//! `net.cidr_*`. As in Go, an IPv4 address is the same as the IPv6 address that it maps to.

use std::net::{IpAddr, Ipv6Addr};

use super::{Answer, Builtin, Operand, Operands, builtin, ok};
use crate::Value;

pub const BUILTINS: &[Builtin] = &[
    builtin("net.cidr_is_valid", 1, |args, _| {
        ok(args[0].as_str().is_some_and(|text| network(text).is_ok()))
    }),
    builtin("net.cidr_contains", 2, |args, _| {
        ok(contains(args.at(0).string()?, args.at(1).string()?)?)
    }),
    builtin("net.cidr_overlap", 2, |args, _| {
        let inner = address(args.at(1).string()?).ok_or("expected an IP address")?;
        ok(network(args.at(0).string()?)?.has(inner))
    }),
    builtin("net.cidr_intersects", 2, |args, _| {
        let (left, right) = (network(args.at(0).string()?)?, network(args.at(1).string()?)?);
        ok(left.has(right.first()) || right.has(left.first()))
    }),
    builtin("net.cidr_contains_matches", 2, |args, _| contains_matches(args)),
    builtin("net.cidr_expand", 1, |args, _| {
        let network = network(args.at(0).string()?)?;
        if network.host_bits > EXPANDED_BITS_MAX {
            return Err(format!("the network may have {} addresses", 1 << EXPANDED_BITS_MAX));
        }
        ok(Value::set((network.first()..=network.last()).map(|address| ip(address).to_string())))
    }),
    builtin("net.cidr_merge", 1, |args, _| merge(args)),
];

/// More addresses would not fit in a policy's memory.
const EXPANDED_BITS_MAX: u32 = 20;

#[derive(Clone, Copy)]
pub struct Network {
    address: u128,
    host_bits: u32,
}

impl Network {
    fn hosts(self) -> u128 {
        u128::MAX.checked_shr(128 - self.host_bits).unwrap_or(0)
    }

    fn first(self) -> u128 {
        self.address & !self.hosts()
    }

    fn last(self) -> u128 {
        self.address | self.hosts()
    }

    fn has(self, address: u128) -> bool {
        ip(address).is_ipv4() == ip(self.first()).is_ipv4()
            && address & !self.hosts() == self.first()
    }

    fn to_value(self) -> Value {
        let address = ip(self.address);
        format!("{address}/{}", width(address).saturating_sub(self.host_bits)).into()
    }
}

fn ip(address: u128) -> IpAddr {
    Ipv6Addr::from_bits(address).to_canonical()
}

fn width(address: IpAddr) -> u32 {
    if address.is_ipv4() { 32 } else { 128 }
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn address(text: &str) -> Option<u128> {
    text.parse().ok().map(bits)
}

pub fn network(text: &str) -> Result<Network, String> {
    let parse = || {
        let (address, prefix) =
            text.split_once('/').filter(|(_, prefix)| !prefix.starts_with('+'))?;
        let address = address.parse().ok()?;
        let host_bits = width(address).checked_sub(prefix.parse().ok()?)?;
        let network = Network { address: bits(address), host_bits };
        Some(Network { address: network.first(), host_bits })
    };
    Ok(parse().ok_or("expected a network such as 10.0.0.0/8")?)
}

fn contains(outer: &str, inner: &str) -> Result<bool, String> {
    let outer = network(outer)?;
    let inner = match address(inner) {
        Some(address) => Network { address, host_bits: 0 },
        None => network(inner).map_err(|_| "expected an IP address or a network")?,
    };
    Ok(outer.has(inner.first()) && outer.has(inner.last()))
}

fn contains_matches(args: &[Value]) -> Answer {
    let mut pairs = Vec::new();
    for (outer_key, outer) in keyed(args.at(0))? {
        for (inner_key, inner) in keyed(args.at(1))? {
            if contains(outer, inner)? {
                pairs.push(vec![outer_key.clone(), inner_key]);
            }
        }
    }
    ok(Value::set(pairs))
}

/// Each member is an address, or an array that starts with one.
fn keyed(operand: Operand<'_>) -> Result<Vec<(Value, &str)>, String> {
    let members: Vec<(Value, &Value)> = match operand.value {
        Value::String(_) => vec![(operand.into(), operand.value)],
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, item)| (at.into(), item)).collect()
        }
        Value::Object(entries) => entries.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Set(members) => members.iter().map(|member| (member.clone(), member)).collect(),
        _ => Vec::new(),
    };
    let mut keyed = Vec::new();
    for (key, member) in members {
        let first = member.as_array().and_then(<[_]>::first).unwrap_or(member);
        keyed.push((key, operand.member(first).string()?));
    }
    Ok(keyed)
}

fn merge(args: &[Value]) -> Answer {
    let networks = args.at(0).strings()?.into_iter().map(network_or_class);
    let mut networks = networks.collect::<Result<Vec<_>, _>>()?;
    let mut merged = Vec::new();
    networks.sort_by_key(|network| network.first());
    let mut networks = networks.into_iter().peekable();
    while let Some(start) = networks.next() {
        let (mut last, mut is_alone) = (start.last(), true);
        while let Some(next) = networks.next_if(|next| next.first().saturating_sub(1) <= last) {
            (last, is_alone) = (last.max(next.last()), false);
        }
        merged.extend(if is_alone { vec![start] } else { cover(start.first(), last) });
    }
    ok(Value::set(merged.into_iter().map(Network::to_value)))
}

/// An IPv4 address alone stands for the network of its class, A, B or C.
fn network_or_class(text: &str) -> Result<Network, String> {
    match address(text).map(ip) {
        Some(IpAddr::V4(address)) => {
            let host_bits = 24 - 8 * address.octets()[0].leading_ones().min(2);
            Ok(Network { address: bits(address.into()), host_bits })
        }
        _ => network(text),
    }
}

/// The fewest networks that hold just these addresses.
fn cover(mut first: u128, last: u128) -> Vec<Network> {
    let mut networks = Vec::new();
    loop {
        let mut network = Network { address: first, host_bits: first.trailing_zeros() };
        while network.last() > last {
            network.host_bits -= 1;
        }
        networks.push(network);
        if network.last() == last {
            return networks;
        }
        first = network.last() + 1;
    }
}
