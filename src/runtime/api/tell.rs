//! Writing to an instance.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;

use super::run_builder::RunTarget;
use super::{Instance, Run, RunBuilder};
use crate::tool::Json;
use crate::{Error, IntoInput, Limits, Media, TraceParent};

impl Instance {
    /// Sends `input`, as JSON unless it is a string. Awaiting this returns once the message is stored.
    pub fn tell(&self, input: impl Serialize) -> TellBuilder {
        TellBuilder(self.ask(input))
    }

    /// Sends `input`, as JSON unless it is a string. Awaiting this gives the answer.
    pub fn ask(&self, input: impl Serialize) -> RunBuilder {
        RunBuilder::new(RunTarget::Instance(self.clone()), Json(input).into_input())
    }
}

/// A message that is stored when it is awaited. That gives a handle on its run, which may be dropped.
#[derive(Debug)]
#[must_use = "a message is not sent until it is awaited"]
pub struct TellBuilder(RunBuilder);

macro_rules! as_on_run {
    ($($method:ident($argument:ident: $kind:ty);)*) => {$(
        #[doc = concat!("See [`RunBuilder::", stringify!($method), "`].")]
        pub fn $method(self, $argument: $kind) -> Self {
            Self(self.0.$method($argument))
        }
    )*};
}

impl TellBuilder {
    as_on_run! {
        key(key: impl Into<String>);
        user(user: impl Into<Arc<str>>);
        role(role: impl Into<Arc<str>>);
        after(delay: Duration);
        attach(media: Media);
        limits(limits: Limits);
        trace_parent(parent: TraceParent);
    }

    /// See [`RunBuilder::data`].
    pub fn data<D: Serialize + serde::de::DeserializeOwned>(self, value: &D) -> Self {
        Self(self.0.data(value))
    }
}

impl IntoFuture for TellBuilder {
    type Output = Result<Run, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.0.start().boxed()
    }
}
