//! Reading the function, and saying what to change if it cannot be a tool.

use proc_macro2::TokenStream;
use syn::{
    Attribute, Error, Expr, ExprLit, FnArg, GenericArgument, Ident, ItemFn, Lit, Meta, Pat, PathArguments, Type,
};

pub(crate) struct Function {
    /// The function, without the attributes of its parameters, which rustc would reject.
    pub(crate) item: ItemFn,
    pub(crate) description: String,
    pub(crate) parameters: Vec<Parameter>,
}

pub(crate) enum Parameter {
    Context,
    /// One that the run fills in.
    Injected(Box<Type>),
    Argument {
        name: Ident,
        kind: Box<Type>,
        attributes: Vec<Attribute>,
    },
}

impl Function {
    pub(crate) fn parse(tokens: TokenStream) -> syn::Result<Self> {
        let mut item: ItemFn = syn::parse2(tokens)?;
        if !item.sig.generics.params.is_empty() {
            return Err(Error::new_spanned(
                &item.sig.generics,
                "a tool has one schema, so it cannot be generic: name the types",
            ));
        }
        let description = doc_text(&item.attrs);
        if description.is_empty() {
            return Err(Error::new_spanned(
                &item.sig.ident,
                "add a doc comment: it tells the model what the tool is for",
            ));
        }
        let parameters = item.sig.inputs.iter_mut().map(Parameter::take).collect::<syn::Result<_>>()?;
        Ok(Self { item, description, parameters })
    }
}

impl Parameter {
    fn take(input: &mut FnArg) -> syn::Result<Self> {
        let FnArg::Typed(typed) = input else {
            return Err(Error::new_spanned(
                input,
                "a tool cannot take `self`: take a `State<T>`, or pass a closure to `Tool::new`",
            ));
        };
        let attributes = std::mem::take(&mut typed.attrs);
        match (&*typed.pat, &*typed.ty) {
            (_, Type::Reference(_)) => Err(Error::new_spanned(
                &typed.ty,
                "a tool owns its arguments: use `String` for `&str`, `Vec<T>` for `&[T]`, and `State<T>` for a `&T` of the host's",
            )),
            (_, Type::ImplTrait(_)) => Err(Error::new_spanned(&typed.ty, "a tool has one schema: name the type")),
            (_, Type::Path(path)) if path.path.segments.last().is_some_and(|last| last.ident == "Context") => {
                Ok(Self::Context)
            }
            (_, kind) if is_injected(kind) => Ok(Self::Injected(typed.ty.clone())),
            (Pat::Ident(pattern), _) => {
                Ok(Self::Argument { name: pattern.ident.clone(), kind: typed.ty.clone(), attributes })
            }
            (pattern, _) => {
                Err(Error::new_spanned(pattern, "the model fills arguments in by name: use a plain name here"))
            }
        }
    }
}

/// A type of the user's own that is called `State` or `Data` has no parameter, and stays an argument.
fn is_injected(kind: &Type) -> bool {
    let Type::Path(path) = kind else { return false };
    path.path.segments.last().is_some_and(|last| match &last.arguments {
        PathArguments::AngleBracketed(inner) if last.ident == "Option" => {
            matches!(inner.args.first(), Some(GenericArgument::Type(inner)) if is_injected(inner))
        }
        PathArguments::AngleBracketed(_) => last.ident == "State" || last.ident == "Data",
        _ => last.ident == "RunContext",
    })
}

fn doc_text(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    });
    lines.collect::<Vec<_>>().join("\n").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use quote::quote;

    use super::*;

    #[test]
    fn each_mistake_says_what_to_do() {
        let mistakes = [
            (
                quote!(
                    fn f() {}
                ),
                "add a doc comment",
            ),
            (
                quote!(
                    #[doc = "F."]
                    fn f<T>(x: T) {}
                ),
                "name the types",
            ),
            (
                quote!(
                    #[doc = "F."]
                    fn f(&self) {}
                ),
                "Tool::new",
            ),
            (
                quote!(
                    #[doc = "F."]
                    fn f(x: &str) {}
                ),
                "use `String`",
            ),
            (
                quote!(
                    #[doc = "F."]
                    fn f((a, b): (u8, u8)) {}
                ),
                "plain name",
            ),
        ];
        for (function, advice) in mistakes {
            let message = Function::parse(function).err().unwrap().to_string();
            assert!(message.contains(advice), "{message}");
        }
    }
}
