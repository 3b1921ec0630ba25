//! What stands in the attribute's brackets.

use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::{Ident, LitStr};

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) name: Option<LitStr>,
    /// Methods of `Tool` to call on the result.
    pub(crate) effect: Option<Ident>,
    pub(crate) approval: Option<Ident>,
}

impl Options {
    pub(crate) fn parse(tokens: TokenStream) -> syn::Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            let word = option.path.require_ident()?.clone();
            match word.to_string().as_str() {
                "name" => options.name = Some(option.value()?.parse()?),
                "needs_approval" => options.approval = Some(word),
                "read_only" | "idempotent" if options.effect.is_some() => {
                    return Err(option.error("a tool has one effect: keep either `read_only` or `idempotent`"));
                }
                "read_only" | "idempotent" => options.effect = Some(word),
                _ => {
                    return Err(
                        option.error("expected `read_only`, `idempotent`, `needs_approval` or `name = \"...\"`")
                    );
                }
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        Ok(options)
    }
}
