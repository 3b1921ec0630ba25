//! Parameters of a `#[tool]` that the run fills in, rather than the model.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use super::definition::blocking;
use super::{ContextError, RunContext, Tool};

/// A tool's parameter that is the runtime's [state](crate::RuntimeBuilder::state) of type `T`, or a value that it
/// [provides](crate::RuntimeBuilder::provide). The model does not see it.
#[derive(Debug, Clone, Copy, derive_more::Deref)]
pub struct State<T>(pub T);

/// A tool's parameter that is the `T` [stored with the run](crate::RunBuilder::data). The model does not see it.
///
/// A call fails if the run has none. Take an `Option<Data<T>>` to allow that.
#[derive(Debug, Clone, Copy, derive_more::Deref)]
pub struct Data<T>(pub T);

/// A parameter that the run fills in.
#[diagnostic::on_unimplemented(
    message = "the run cannot fill in a `{Self}`",
    note = "the `T` of a `tool::State<T>` must be `Clone`, so put it in an `Arc` if it is not",
    note = "the `T` of a `tool::Data<T>` must be `Deserialize`"
)]
pub trait FromRun: Sized {
    /// Its value in `run`.
    fn from_run(run: &RunContext) -> impl Future<Output = Result<Self, ContextError>> + Send;

    /// Notes what `tool` needs for it.
    fn declare(tool: Tool) -> Tool {
        tool
    }
}

impl<T: Clone + Send + Sync + 'static> FromRun for State<T> {
    async fn from_run(run: &RunContext) -> Result<Self, ContextError> {
        run.provided().await.map(Self)
    }

    fn declare(tool: Tool) -> Tool {
        tool.needs_state::<T>()
    }
}

impl<T: DeserializeOwned> FromRun for Data<T> {
    async fn from_run(run: &RunContext) -> Result<Self, ContextError> {
        run.data().map(Self)
    }
}

impl<T: DeserializeOwned> FromRun for Option<Data<T>> {
    async fn from_run(run: &RunContext) -> Result<Self, ContextError> {
        match run.data() {
            Err(ContextError::NoData(_)) => Ok(None),
            data => data.map(|data| Some(Data(data))),
        }
    }
}

impl FromRun for RunContext {
    async fn from_run(run: &RunContext) -> Result<Self, ContextError> {
        Ok(run.clone())
    }
}

/// A parameter that the model fills in.
#[diagnostic::on_unimplemented(
    message = "a model cannot fill in a `{Self}`",
    label = "wrap this in `State<..>` or `Data<..>`, unless the model is to supply it",
    note = "for something of the host's, such as a pool, write `greenroom::tool::State<{Self}>`",
    note = "for something that was stored with the run, write `greenroom::tool::Data<{Self}>`",
    note = "for an argument from the model, derive `Deserialize` and `JsonSchema`"
)]
pub trait FromModel {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> FromModel for T {}

/// Compiles only if a model can fill in a `T`.
pub const fn argument<T: FromModel>() {}
