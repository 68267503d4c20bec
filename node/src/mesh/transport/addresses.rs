//! The address that a node binds, and the addresses that it advertises to peers.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use orca_protocol::error::{Error, Result};
use quinn::Endpoint;

use crate::mesh::identity::Identity;
use crate::mesh::transport;

pub fn check_network_settings(listen: Option<&str>, advertise: Option<&[String]>) -> Result<()> {
    let advertise = advertise.unwrap_or_default();
    if advertise.len() > MAX_ADVERTISED {
        return Err(Error::invalid(format!(
            "At most {MAX_ADVERTISED} addresses can be advertised."
        ))
        .with_next_step("Pass fewer."));
    }
    listen.map(parse_listen_address).transpose()?;
    advertise.iter().try_for_each(|host| check_advertised_host(host))
}

/// Parses `IP:PORT`, `IP` or `PORT`.
pub fn parse_listen_address(text: &str) -> Result<SocketAddr> {
    let text = text.replace("localhost", "127.0.0.1");
    let parse_ip =
        || Some(SocketAddr::new(text.trim_matches(['[', ']']).parse().ok()?, DEFAULT_PORT));
    let parse_port =
        || Some(SocketAddr::new(ALL_INTERFACES.ip(), text.trim_start_matches(':').parse().ok()?));
    text.parse().ok().or_else(parse_ip).or_else(parse_port).ok_or_else(|| {
        Error::invalid(format!("{text:?} is not an address to listen on."))
            .with_next_step("Pass IP:PORT, such as 0.0.0.0:6768 or [::1]:6768.")
    })
}

/// Checks that `host` has the form `HOST` or `HOST:PORT`.
fn check_advertised_host(host: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
    if (1..=MAX_HOST_BYTES).contains(&host.len()) && host.chars().all(allowed) {
        Ok(())
    } else {
        Err(Error::invalid(format!("{host:?} is not a host name or address."))
            .with_next_step("Pass HOST or HOST:PORT."))
    }
}

/// Binds `address`. If its port is 0, tries `preferred_port` first, because peers have it cached.
pub fn bind_endpoint(
    identity: &Identity,
    address: SocketAddr,
    preferred_port: u16,
) -> Result<Endpoint> {
    let bind = |port| {
        transport::bind(identity, SocketAddr::new(address.ip(), port)).or_else(|error| {
            // Fall back to IPv4 on a machine with IPv6 disabled.
            let without_ipv6 =
                address.ip() == ALL_INTERFACES.ip() && error.kind() != io::ErrorKind::AddrInUse;
            if without_ipv6 {
                transport::bind(identity, (Ipv4Addr::UNSPECIFIED, port).into())
            } else {
                Err(error)
            }
        })
    };
    let bound = if address.port() == 0 {
        bind(preferred_port).or_else(|_| bind(0))
    } else {
        bind(address.port())
    };
    bound.map_err(|error| {
        Error::invalid(format!("Could not listen on UDP {address}: {error}."))
            .with_next_step("Pass --listen with another address or port.")
    })
}

/// Returns the `host:port` hints for a node that is bound to `listen`.
pub fn list_address_hints(listen: SocketAddr, advertise: &[String]) -> Vec<String> {
    let port = listen.port();
    let mut hints: Vec<String> =
        advertise.iter().map(|host| add_default_port(host, port)).collect();
    if !listen.ip().is_unspecified() {
        hints.push(listen.to_string());
        return hints;
    }
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let usable = interfaces.iter().filter(|interface| {
        !interface.is_loopback()
            && !interface.is_link_local()
            && (listen.is_ipv6() || interface.ip().is_ipv4())
    });
    // Container and VM bridges are reachable only from this machine, so they sort last.
    let mut usable: Vec<_> = usable.collect();
    usable.sort_by_key(|interface| {
        (
            ["docker", "br-", "veth", "virbr", "vEthernet"]
                .iter()
                .any(|name| interface.name.starts_with(name)),
            interface.ip().is_ipv6(),
        )
    });
    let mut ips: Vec<IpAddr> =
        usable.iter().map(|interface| interface.ip()).take(MAX_INTERFACES).collect();
    if ips.is_empty() {
        ips.push(Ipv4Addr::LOCALHOST.into());
    }
    hints.extend(ips.into_iter().map(|ip| SocketAddr::new(ip, port).to_string()));
    let host = gethostname::gethostname()
        .into_string()
        .ok()
        .filter(|host| check_advertised_host(host).is_ok());
    hints.extend(host.map(|host| add_default_port(&host, port)));
    hints
}

/// Returns the loopback address to bind if every hint is a loopback address.
pub fn get_loopback_bind_address(hints: &[String]) -> Option<IpAddr> {
    let ips: Option<Vec<IpAddr>> =
        hints.iter().map(|hint| Some(hint.parse::<SocketAddr>().ok()?.ip())).collect();
    let first = *ips.as_ref().filter(|ips| ips.iter().all(IpAddr::is_loopback))?.first()?;
    Some(if first.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { first })
}

fn add_default_port(host: &str, port: u16) -> String {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => SocketAddr::new(ip, port).to_string(),
        Err(_) if host.contains(':') => host.to_owned(),
        Err(_) => format!("{host}:{port}"),
    }
}

pub const DEFAULT_PORT: u16 = 6768;
/// All interfaces, dual-stack, on any port.
pub const ALL_INTERFACES: SocketAddr = SocketAddr::new(IpAddr::V6(Ipv6Addr::UNSPECIFIED), 0);
const MAX_ADVERTISED: usize = 4;
const MAX_INTERFACES: usize = 8;
const MAX_HOST_BYTES: usize = 260;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listen_address_accepts_ip_or_port_or_both() {
        for (text, expected) in [
            ("10.0.0.2:7", "10.0.0.2:7"),
            ("::1", "[::1]:6768"),
            ("7000", "[::]:7000"),
            ("localhost:0", "127.0.0.1:0"),
        ] {
            assert_eq!(parse_listen_address(text).unwrap().to_string(), expected);
        }
        assert!(parse_listen_address("box").is_err());
    }

    #[test]
    fn specific_bind_address_yields_only_itself_and_advertised_hosts() {
        let advertise =
            ["box.example".to_owned(), "fd00::2".to_owned(), "gate.example:443".to_owned()];
        let expected = ["box.example:7", "[fd00::2]:7", "gate.example:443", "10.0.0.2:7"];
        assert_eq!(list_address_hints("10.0.0.2:7".parse().unwrap(), &advertise), expected);
    }
}
