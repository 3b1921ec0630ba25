//! Identifiers.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Text that is not an id of the kind that was wanted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a {kind}: expected {expected}")]
pub struct InvalidId {
    text: String,
    kind: &'static str,
    expected: &'static str,
}

impl InvalidId {
    pub(super) fn new(text: &str, kind: &'static str, expected: &'static str) -> Self {
        Self { text: crate::text::shorten(text, 80).into_owned(), kind, expected }
    }
}

macro_rules! stored_as_text {
    ($name:ident) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident($int:ty), $digits:literal, $kind:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub $int);

        impl $name {
            /// A new id that cannot be guessed.
            pub fn random() -> Self {
                Self(crate::util::random::random::<$int>().max(1))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:01$x}", self.0, $digits)
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                let well_formed = text.len() == $digits && text.bytes().all(|byte| byte.is_ascii_hexdigit());
                let value = <$int>::from_str_radix(text, 16).ok().filter(|_| well_formed);
                value.map(Self).ok_or_else(|| InvalidId::new(text, $kind, concat!($digits, " hex digits")))
            }
        }

        stored_as_text!($name);
    };
}

hex_id! {
    /// Names one run: one input, up to its outcome.
    RunId(u64), 16, "run id"
}
hex_id! {
    /// A W3C trace id. A run and all the runs below it share one.
    TraceId(u128), 32, "trace id"
}
hex_id! {
    /// A W3C span id.
    SpanId(u64), 16, "span id"
}

/// A hash that is the same in every process and release. The parts cannot run into each other.
pub(crate) fn stable_hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    let mut context = ring::digest::Context::new(&ring::digest::SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    context.finish().as_ref().iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

/// A span that other spans hang under. Reads and prints as a W3C `traceparent` header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TraceParent {
    /// The trace that the span belongs to.
    pub trace: TraceId,
    /// The span.
    pub span: SpanId,
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{}-{}-01", self.trace, self.span)
    }
}

impl FromStr for TraceParent {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let mut fields = text.trim().split('-').skip(1);
        let trace = fields.next().and_then(|field| field.parse().ok()).filter(|trace| *trace != TraceId(0));
        let span = fields.next().and_then(|field| field.parse().ok()).filter(|span| *span != SpanId(0));
        let parent = trace.zip(span).map(|(trace, span)| Self { trace, span });
        parent.ok_or_else(|| InvalidId::new(text, "traceparent", "00-TRACE-SPAN-FLAGS"))
    }
}

stored_as_text!(TraceParent);

/// Names one call or workflow step in a tree, as in `12.0`. Providers omit and repeat their own ids.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallId {
    /// The position of the reply that asked for the call, or of the entry that opened the step.
    pub position: u64,
    /// Its place among that reply's calls.
    pub index: u32,
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.position, self.index)
    }
}

impl FromStr for CallId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        text.split_once('.')
            .and_then(|(position, index)| Some(Self { position: position.parse().ok()?, index: index.parse().ok()? }))
            .ok_or_else(|| InvalidId::new(text, "call id", "two numbers, as in 12.0"))
    }
}

stored_as_text!(CallId);

/// Names one session inside a tree: the root, or a child by the call that first opened it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MemberId(pub CallId);

impl MemberId {
    /// The session that people talk to.
    pub const ROOT: Self = Self(CallId { position: 0, index: 0 });

    /// Whether this is the root of its tree.
    pub fn is_root(&self) -> bool {
        *self == Self::ROOT
    }
}

impl Default for MemberId {
    fn default() -> Self {
        Self::ROOT
    }
}

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_read_back_from_their_text() {
        let call = CallId { position: 12, index: 3 };
        assert_eq!(call.to_string().parse(), Ok(call));
        let parent = TraceParent { trace: TraceId(7), span: SpanId(9) };
        assert_eq!(parent.to_string(), "00-00000000000000000000000000000007-0000000000000009-01");
        assert_eq!(parent.to_string().parse(), Ok(parent));
    }

    #[test]
    fn malformed_ids_are_refused() {
        assert!("12".parse::<CallId>().is_err());
        assert!("+000000000000001".parse::<RunId>().is_err());
        assert!("00-00000000000000000000000000000000-0000000000000009-01".parse::<TraceParent>().is_err());
    }

    #[test]
    fn hashed_parts_keep_their_borders() {
        assert_ne!(stable_hash([b"ab".as_slice(), b"c"]), stable_hash([b"a".as_slice(), b"bc"]));
    }
}
