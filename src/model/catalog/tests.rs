use std::time::Duration;

use super::*;
use crate::model::provider_config::Credential;
use crate::model::{Api, Price, Profile};

fn environment(pairs: &'static [(&str, &str)]) -> impl Fn(&str) -> Option<String> {
    |name| pairs.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
}

fn with(name: &str, table: &str) -> Catalog {
    let mut catalog = Catalog::default();
    catalog.set(name, toml::from_str(table).unwrap());
    catalog
}

#[test]
fn every_preset_is_whole() {
    for (name, config) in Catalog::default().providers() {
        assert!(config.api.is_some() && config.api_key_env.is_some(), "{name}");
        let url = reqwest::Url::parse(config.base_url.as_ref().unwrap()).unwrap();
        assert!(url.scheme() == "https" || url.host_str() == Some("localhost"), "{name}");
        assert!(config.default_model.iter().all(|model| config.profile(model).context_window.is_some()), "{name}");
        assert!(config.models.values().all(|profile| profile.price_fault().is_none()), "{name}");
    }
}

#[test]
fn mistakes_name_the_remedy() {
    let catalog = Catalog::default();
    let refusal = |name| catalog.provider_in(name, &environment(&[])).unwrap_err().to_string();
    assert_eq!(refusal("gemini"), "provider `gemini` has no key: set GOOGLE_API_KEY or GEMINI_API_KEY");
    assert!(refusal("nowhere").starts_with("unknown provider `nowhere`: write `provider:model` with one of anthropic"));
    let ollama = catalog.provider_in("ollama", &environment(&[])).unwrap();
    assert_eq!(ollama.model("").unwrap_err(), SetupError::MissingModel { provider: "ollama".into() });
    assert!(toml::from_str::<ProviderConfig>("max_retrys = 1").unwrap_err().to_string().contains("max_retrys"));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let local = |url: &str| Provider::new("local", Api::OpenAiChat, url);
    let good = || local("http://127.0.0.1:1/v1");
    for (provider, culprit) in [
        (local("localhost:8080"), "http://"),
        (local("http://me:pass@127.0.0.1/v1"), "password"),
        (good().header("a b", "c"), "header name"),
        (good().api_key("one\r\nx-injected: two"), "line break"),
        (good().max_concurrent(0), "more than zero"),
        (good().body_field("messages", 1), "`messages`"),
    ] {
        assert!(provider.model("m").unwrap_err().to_string().contains(culprit), "{culprit}");
    }
    let profile = Profile { price: Some(Price::new(-1.0, 1.0)), ..Profile::default() };
    assert!(good().model_with("m", profile).unwrap_err().to_string().contains("zero or more"));
}

#[test]
fn a_presets_key_does_not_follow_a_new_address() {
    let keys = environment(&[("ANTHROPIC_API_KEY", "key"), ("ANTHROPIC_AUTH_TOKEN", "token")]);
    let moved = with("anthropic", "base_url = 'http://127.0.0.1:1'").provider_in("anthropic", &keys).unwrap();
    assert!(moved.setup().credential.is_none());
    let tuned = with("anthropic", "timeout = '2s'").provider_in("anthropic", &keys).unwrap();
    assert!(matches!(&tuned.setup().credential, Some(Credential::Key(key)) if key.expose() == "key"));
    assert_eq!(tuned.setup().config.timeout, Some(Duration::from_secs(2)));
    let token = Catalog::default().provider_in("anthropic", &environment(&[("ANTHROPIC_AUTH_TOKEN", "token")]));
    assert!(matches!(token.unwrap().setup().credential, Some(Credential::Token(_))));
}

#[test]
fn the_first_provider_with_a_key_is_found() {
    let catalog = Catalog::default();
    let first = |pairs| catalog.first_with_key_in(&environment(pairs));
    assert_eq!(first(&[("DEEPSEEK_API_KEY", "a"), ("OPENAI_API_KEY", "b")]), Some("openai"));
    assert_eq!(first(&[("ZAI_API_KEY", "a")]), Some("zhipu"));
    assert_eq!(first(&[("OLLAMA_API_KEY", "a")]), None);
}

#[test]
fn facts_are_overridden_one_by_one_and_prices_stay_with_their_provider() {
    let catalog = with("anthropic", "base_url = 'http://127.0.0.1:1'\nmodels.claude-haiku-4-5.context_window = 9000");
    let haiku = catalog.model("anthropic:claude-haiku-4-5-20251001").unwrap().info().clone();
    assert_eq!((haiku.context_window, haiku.priced), (Some(9000), true));
    assert_eq!(&*catalog.model("anthropic").unwrap().info().id, "anthropic:claude-sonnet-5-6");
    assert!(!catalog.model("anthropic:claude-haiku-4-5-turbo").unwrap().info().priced);
    let resold = Provider::new("reseller", Api::Anthropic, "http://127.0.0.1:1").model("claude-haiku-4-5").unwrap();
    assert_eq!((resold.info().context_window, resold.info().priced), (Some(200_000), false));
}
