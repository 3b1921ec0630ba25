//! Values that are found by their type.

use std::any::Any;
use std::sync::Arc;

type AnyValue = Arc<dyn Any + Send + Sync>;

/// At most one value of each type. It is cheap to clone, and an empty one allocates nothing.
#[derive(Clone, Default)]
pub(crate) struct TypeMap(Option<Arc<Vec<AnyValue>>>);

impl TypeMap {
    pub(crate) fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.iter().find_map(|value| value.downcast_ref())
    }

    pub(crate) fn insert<T: Any + Send + Sync>(&mut self, value: T) {
        self.remove::<T>();
        Arc::make_mut(self.0.get_or_insert_default()).push(Arc::new(value));
    }

    pub(crate) fn remove<T: Any>(&mut self) {
        self.0.iter_mut().for_each(|values| Arc::make_mut(values).retain(|value| !value.is::<T>()));
    }
}

/// The name of `T` without its module paths, as in `Vec<Order>`.
pub(crate) fn short_name<T>() -> String {
    let pieces = std::any::type_name::<T>().split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
    pieces.filter(|piece| !piece.ends_with(':')).collect()
}
