//! Telling the public internet from everything else.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

pub(super) const PRIVATE: &str = "it is a private address, and is not on the allow list";

/// Endings that no public name has.
const INTERNAL_ENDINGS: &str = "localhost localdomain local internal intranet lan corp home private arpa svc";
/// An office's resolver may never answer for a name outside.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    // "This network", carrier NAT, protocol assignments, benchmarks, and multicast with all that is above it.
    let special = matches!(
        address.octets(),
        [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [224..=255, ..]
    );
    !(special || address.is_private() || address.is_loopback() || address.is_link_local() || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let inner = |high: u16, low: u16| is_public_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // NAT64 and 6to4 carry an IPv4 address.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => inner(high, low),
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// Refuses a name that has any private address. The connection uses the very addresses that were checked, so a name
/// cannot answer differently the second time.
pub(super) struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if !found.iter().all(|address| is_public(address.ip())) {
                return Err(PRIVATE.into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

/// A proxy resolves names by itself, and may be the only one that can. So this goes by what can be known here.
pub(super) async fn may_go_to_proxy(url: &Url) -> bool {
    let Some(name) = url.domain() else { return true };
    let lookup = async {
        let found = tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((name, 0))).await;
        found.into_iter().flatten().flatten().map(|address| address.ip()).collect()
    };
    seems_public(name, lookup).await
}

pub(super) async fn seems_public(name: &str, addresses: impl Future<Output = Vec<IpAddr>>) -> bool {
    let ending = name.trim_end_matches('.').rsplit_once('.').map(|(_, ending)| ending);
    ending.is_some_and(|ending| !INTERNAL_ENDINGS.split(' ').any(|internal| internal == ending))
        && addresses.await.into_iter().all(is_public)
}
