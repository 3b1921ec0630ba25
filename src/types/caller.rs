//! Whom a run works for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde::de::{DeserializeOwned, Deserializer, Visitor};
use serde_json::Value;

use crate::util::type_map::short_name;

/// Whom a run works for: a user of a tenant, with their roles and the host's data about them.
///
/// ```
/// let maria = greenroom::Caller::new("maria").tenant("acme").role("manager");
/// assert!(maria.has_role("manager"));
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Caller {
    /// The tenant. The default one has an empty name.
    pub tenant: Arc<str>,
    /// The person, if one is named.
    pub user: Option<Arc<str>>,
    /// Their roles.
    pub roles: Vec<Arc<str>>,
    pub(crate) data: Option<Arc<BTreeMap<String, Value>>>,
    /// Why some data could not be written as JSON. No run starts for this caller then.
    pub(crate) unwritable: Option<Arc<str>>,
}

impl Caller {
    /// A user of the default tenant, with no roles.
    pub fn new(user: impl Into<Arc<str>>) -> Self {
        Self { user: Some(user.into()), ..Self::default() }
    }

    /// Sets the tenant.
    pub fn tenant(self, tenant: impl Into<Arc<str>>) -> Self {
        Self { tenant: tenant.into(), ..self }
    }

    /// Adds a role.
    pub fn role(mut self, role: impl Into<Arc<str>>) -> Self {
        self.roles.push(role.into());
        self
    }

    /// Adds data that is stored with each of their runs, under the name that serde knows its type by.
    pub fn data<T: Serialize + DeserializeOwned>(self, value: &T) -> Self {
        self.data_named(data_name::<T>(), value)
    }

    /// Adds data under a name of your choice.
    pub fn data_named(mut self, name: impl Into<String>, value: impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(value) => drop(Arc::make_mut(self.data.get_or_insert_default()).insert(name.into(), value)),
            Err(error) => self.unwritable = Some(format!("{}: {error}", name.into()).into()),
        }
        self
    }

    /// Whether they have this role.
    pub fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|own| **own == *role)
    }
}

/// The name under which a `T` is stored. It is serde's where there is one, so that a type can move or, with
/// `#[serde(rename)]`, be renamed while runs that hold it are under way.
pub(crate) fn data_name<T: DeserializeOwned>() -> String {
    let (own, mut serde_name) = (short_name::<T>(), None);
    let _ = T::deserialize(NameProbe(&mut serde_name));
    serde_name.filter(|_| !own.contains('<')).map_or(own, str::to_owned)
}

/// Notes the name that a type gives for itself, and reads nothing.
struct NameProbe<'a>(&'a mut Option<&'static str>);

macro_rules! note_name {
    ($($method:ident($($kind:ty),*);)*) => {$(
        fn $method<V: Visitor<'de>>(self, name: &'static str, $(_: $kind,)* visitor: V) -> Result<V::Value, Self::Error> {
            *self.0 = Some(name);
            self.deserialize_any(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for NameProbe<'_> {
    type Error = serde::de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(serde::de::Error::custom("only the name is wanted"))
    }

    note_name! {
        deserialize_struct(&'static [&'static str]);
        deserialize_enum(&'static [&'static str]);
        deserialize_tuple_struct(usize);
        deserialize_newtype_struct();
        deserialize_unit_struct();
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit seq tuple map identifier
        ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[test]
    fn data_keeps_its_name_when_its_type_is_renamed() {
        #[derive(Deserialize)]
        #[serde(rename = "Customer")]
        struct Client {}
        #[derive(Deserialize)]
        struct Wrapped<T>(T);

        assert_eq!(data_name::<Client>(), "Customer");
        assert_eq!(data_name::<Vec<Client>>(), "Vec<Client>");
        assert_ne!(data_name::<Wrapped<u8>>(), data_name::<Wrapped<String>>());
    }
}
