//! The code that takes the function's place.

use proc_macro2::{Span, TokenStream};
use quote::quote;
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
        Parameter::Context => None,
    });
    let values = parameters.iter().map(|parameter| match parameter {
        Parameter::Argument { name, .. } => quote!(#arguments.#name),
        Parameter::Context => quote!(#context.clone()),
    });
    let constructor = if item.sig.asyncness.is_some() { quote!(new) } else { quote!(blocking) };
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
            #[derive(::greenroom::__private::serde::Deserialize, ::greenroom::__private::schemars::JsonSchema)]
            #[serde(crate = "::greenroom::__private::serde", deny_unknown_fields)]
            #[schemars(crate = "::greenroom::__private::schemars")]
            struct __Arguments { #(#fields),* }

            #[allow(unused_variables)]
            let body = |#arguments: __Arguments, #context: ::greenroom::tool::Context| #ident::call(#(#values),*);
            ::greenroom::Tool::#constructor(#name, #description, body) #(.#refinements())*
        }
    }
}
