//! The `#[tool]` attribute of greenroom. Use it through that crate.

mod expand;
mod options;
mod signature;

use proc_macro::TokenStream;

/// Makes a tool of a function, sync or async.
///
/// Its doc comment describes the tool to the model, and its parameters, with their own doc comments, become the
/// schema. Parameters of type `tool::State<T>`, `tool::Data<T>`, `tool::Context` and `RunContext` are filled in by the
/// runtime instead. The function's name then stands for the tool: `.tool(name)` adds it, `name()` is the `Tool` to
/// refine, and `name::call(..)` is the body, for unit tests.
///
/// | Option | Meaning |
/// |---|---|
/// | `read_only`, `idempotent` | Its effect. Without one it is a write, which is never repeated. |
/// | `needs_approval` | Every call waits for a person. |
/// | `name = "other"` | The name that the model sees. |
#[proc_macro_attribute]
pub fn tool(options: TokenStream, function: TokenStream) -> TokenStream {
    let expanded = options::Options::parse(options.into())
        .and_then(|options| Ok(expand::expand(&options, signature::Function::parse(function.into())?)));
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}
