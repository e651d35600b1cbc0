//! The mark by which a container is known to be one build's: an extra line in its /etc/hosts, or else a variable. Under
//! Podman it is the name of a mount.
//!
//! BuildKit puts an extra host's name in each step's cache key, and leaves its address out. So for a build the name
//! says which targets the layers have, and the address holds the token. Docker drops IPv6 hosts from an ordinary
//! container, so there the token follows the name.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::net::Ipv6Addr;

/// For `exec`, and where the network allows no extra host.
pub const VARIABLE: &str = "BUILDPREP_CLAIM";
pub const PREFIX: &str = "buildprep-";
/// The name under which nothing is trimmed.
pub const WHOLE: &str = "buildprep-whole";
/// The first byte of a private IPv6 address.
const PRIVATE: u8 = 0xfd;

/// 88 random bits, and then the user's number, so that nobody else can answer to the token once its claim has ended.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Token(Ipv6Addr);

#[derive(Debug, Clone, PartialEq)]
pub struct Mark {
    pub name: String,
    pub token: Token,
    /// It is spelled as for a build.
    pub is_of_a_build: bool,
}

impl Token {
    pub fn new(user: u32) -> Result<Self> {
        let mut bytes = [PRIVATE; 16];
        getrandom::fill(&mut bytes[1..12])
            .map_err(|error| anyhow::anyhow!("there are no random numbers: {error}"))?;
        bytes[12..].copy_from_slice(&user.to_be_bytes());
        Ok(Self(bytes.into()))
    }

    pub fn user(self) -> u32 {
        self.0.to_bits() as u32
    }

    /// The token cannot be worked out from this.
    pub fn folder_name(self) -> String {
        blake3::hash(&self.0.octets()).to_hex()[..24].into()
    }

    pub fn address(self) -> Ipv6Addr {
        self.0
    }

    /// The host's name, or the variable's value, for an ordinary container.
    pub fn after(self, name: &str) -> String {
        format!("{name}.{:032x}", self.0.to_bits())
    }
}

impl Mark {
    pub fn in_name(text: &str) -> Option<Self> {
        let (name, digits) = text.split_once('.').filter(|_| text.starts_with(PREFIX))?;
        let token = Token(u128::from_str_radix(digits, 16).ok()?.into());
        Some(Self { name: name.into(), token, is_of_a_build: false })
    }

    pub fn in_hosts(text: &str) -> Option<Self> {
        text.lines().find_map(|line| {
            let mut words = line.split_whitespace();
            let address = words.next()?;
            let name = words.find(|name| name.starts_with(PREFIX))?;
            Self::in_name(name).or_else(|| {
                Some(Self { name: name.into(), token: Token(address.parse().ok()?), is_of_a_build: true })
            })
        })
    }
}

#[cfg(test)]
#[test]
fn both_spellings_lead_back_to_the_token_and_its_user() {
    let token = Token::new(1001).unwrap();
    let in_hosts =
        |line: String| Mark::in_hosts(&format!("127.0.0.1 localhost\n10.0.0.1\tbuildprep-server\n{line}\n"));
    let mark = |is_of_a_build| Some(Mark { name: WHOLE.into(), token, is_of_a_build });
    assert_eq!(in_hosts(format!("{}\t{WHOLE}", token.address())), mark(true));
    assert_eq!(in_hosts(format!("127.0.0.1 {}", token.after(WHOLE))), mark(false));
    assert_eq!((in_hosts(String::new()), token.user()), (None, 1001));
    assert_ne!(token, Token::new(1001).unwrap());
}
