//! The code that takes the function's place.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, parse_quote};

use crate::options::Options;
use crate::signature::{Function, Parameter};

pub(crate) fn expand(options: &Options, Function { mut item, description, parameters }: Function) -> TokenStream {
    let (visibility, ident) = (item.vis.clone(), item.sig.ident.clone());
    let name = options.name.as_ref().map_or_else(|| ident.unraw().to_string(), syn::LitStr::value);
    let (arguments, context) = (Ident::new("arguments", Span::mixed_site()), Ident::new("context", Span::mixed_site()));

    let fields = parameters.iter().filter_map(|parameter| match parameter {
        Parameter::Argument { name, kind, attributes } => Some(quote!(#(#attributes)* #name: #kind)),
        Parameter::Context | Parameter::Injected(_) => None,
    });
    let (mut checks, mut injections, mut injected, mut values) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, parameter) in parameters.iter().enumerate() {
        match parameter {
            Parameter::Argument { name, kind, attributes } => {
                // An attribute may say how the type is read, in place of its own traits.
                if attributes.iter().all(|attribute| attribute.path().is_ident("doc")) {
                    checks.push(quote!(::greenroom::__private::argument::<#kind>();));
                }
                values.push(quote!(#arguments.#name));
            }
            Parameter::Context => values.push(quote!(#context.clone())),
            Parameter::Injected(kind) => {
                let value = format_ident!("value{index}", span = Span::mixed_site());
                injections
                    .push(quote!(let #value = <#kind as ::greenroom::__private::FromRun>::from_run(&#context).await?;));
                injected.push(kind);
                values.push(quote!(#value));
            }
        }
    }
    let call = quote!(#ident::call(#(#values),*));
    let (constructor, body) = match (item.sig.asyncness.is_some(), injected.is_empty()) {
        (true, true) => (quote!(new), call),
        (false, true) => (quote!(blocking), call),
        (true, false) => (
            quote!(new),
            quote!(async move { #(#injections)* ::greenroom::tool::IntoOutput::into_output(#call.await) }),
        ),
        (false, false) => (
            quote!(new),
            quote!(async move { #(#injections)* ::greenroom::__private::blocking(#context, move |#context| #call).await }),
        ),
    };
    let refinements = options.effect.iter().chain(&options.approval);
    item.sig.ident = parse_quote!(call);

    // A unit struct would make the name a pattern, and so forbid any variable of that name in the same scope.
    quote! {
        #[doc = #description]
        #[allow(non_camel_case_types, dead_code)]
        #visibility enum #ident {}

        impl #ident {
            #item
        }

        #[doc = #description]
        #visibility fn #ident() -> ::greenroom::Tool {
            const _: () = { #(#checks)* };

            #[derive(::greenroom::__private::serde::Deserialize, ::greenroom::__private::schemars::JsonSchema)]
            #[serde(crate = "::greenroom::__private::serde", deny_unknown_fields)]
            #[schemars(crate = "::greenroom::__private::schemars")]
            struct __Arguments { #(#fields),* }

            #[allow(unused_variables)]
            let body = |#arguments: __Arguments, #context: ::greenroom::tool::Context| #body;
            let tool = ::greenroom::Tool::#constructor(#name, #description, body) #(.#refinements())*;
            #(let tool = <#injected as ::greenroom::__private::FromRun>::declare(tool);)*
            tool
        }
    }
}
