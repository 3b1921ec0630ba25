use std::time::Duration;

use super::*;
use crate::model::credential::Auth;
use crate::model::{Price, Profile};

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
        assert!(config.api.is_some() && (config.api_key_env.is_some() || config.token_env.is_some()), "{name}");
        let is_safe = |url: &String| url.starts_with("https://") || url.starts_with("http://localhost:");
        assert!(config.base_url.as_ref().map_or(config.cloud.is_some(), is_safe), "{name}");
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
    assert!(moved.setup().auth.is_none());
    let tuned = with("anthropic", "timeout = '2s'").provider_in("anthropic", &keys).unwrap();
    assert!(matches!(&tuned.setup().auth, Some(Auth::Key(key)) if key.expose() == "key"));
    assert_eq!(tuned.setup().config.timeout, Some(Duration::from_secs(2)));
    let token = Catalog::default().provider_in("anthropic", &environment(&[("ANTHROPIC_AUTH_TOKEN", "token")]));
    assert!(matches!(token.unwrap().setup().auth, Some(Auth::Token(_))));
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

#[test]
fn a_cloud_is_found_by_its_own_tools_variables() {
    let all = environment(&[
        ("AZURE_OPENAI_ENDPOINT", "https://acme.openai.azure.com/"),
        ("AZURE_OPENAI_API_KEY", "k"),
        ("ANTHROPIC_FOUNDRY_RESOURCE", "Acme"),
        ("ANTHROPIC_FOUNDRY_API_KEY", "k"),
        ("AWS_DEFAULT_REGION", "eu-west-1"),
        ("AWS_BEARER_TOKEN_BEDROCK", "k"),
        ("GOOGLE_CLOUD_PROJECT", "p"),
        ("GOOGLE_OAUTH_ACCESS_TOKEN", "k"),
    ]);
    for (name, table, root) in [
        ("azure", "", "acme.openai.azure.com/openai/v1"),
        ("azure", "resource = 'other'", "other.openai.azure.com/openai/v1"),
        ("azure-anthropic", "", "acme.services.ai.azure.com/anthropic/v1"),
        ("bedrock", "", "bedrock-mantle.eu-west-1.api.aws/anthropic/v1"),
        ("bedrock-openai", "region = 'us-east-2'", "bedrock-mantle.us-east-2.api.aws/openai/v1"),
        ("vertex", "", "aiplatform.googleapis.com/v1beta1/projects/p/locations/global"),
        ("vertex", "region = 'eu'", "aiplatform.eu.rep.googleapis.com/v1beta1/projects/p/locations/eu"),
        (
            "vertex-anthropic",
            "region = 'us-east5'",
            "us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5",
        ),
    ] {
        let provider = with(name, table).provider_in(name, &all).unwrap();
        assert_eq!(crate::model::endpoint::root(provider.setup()).unwrap().as_str(), format!("https://{root}"));
    }
}

#[test]
fn a_cloud_that_cannot_be_found_names_what_is_missing() {
    for (name, table, remedy) in [
        ("azure", "", "it needs a `resource`, or set AZURE_OPENAI_ENDPOINT"),
        ("azure", "resource = 'acme'", "set AZURE_OPENAI_API_KEY or AZURE_OPENAI_AD_TOKEN"),
        ("bedrock", "", "it needs a `region`, or set AWS_REGION"),
        ("bedrock", "region = 'example.com/'", "its `region` must be a name"),
        ("bedrock", "api = 'gemini'", "Bedrock does not serve the Gemini format"),
        ("vertex", "", "it needs a `project`, or set GOOGLE_CLOUD_PROJECT"),
        ("vertex", "project = '..'", "its `project` must be a name"),
    ] {
        let error = with(name, table).provider_in(name, &environment(&[])).unwrap_err().to_string();
        assert!(error.contains(remedy), "{error}");
    }
}

#[test]
#[cfg(feature = "cloud")]
fn the_machines_credential_follows_a_new_address_only_when_told_to() {
    let uses_it = |table: &str| {
        let provider =
            with("bedrock", &format!("region = 'eu-west-1'\n{table}")).provider_in("bedrock", &environment(&[]));
        matches!(provider.unwrap().setup().auth, Some(Auth::PerRequest(_)))
    };
    assert!(uses_it("") && !uses_it("base_url = 'http://127.0.0.1:1'"));
    assert!(uses_it("base_url = 'http://127.0.0.1:1'\ndefault_credential = true"));
}

#[test]
fn a_model_is_known_under_a_clouds_name_for_it() {
    let reseller = Provider::new("reseller", Api::Anthropic, "http://127.0.0.1:1");
    for name in ["anthropic.claude-haiku-4-5", "eu.anthropic.claude-haiku-4-5", "claude-haiku-4-5@20251001"] {
        assert_eq!(reseller.model(name).unwrap().info().context_window, Some(200_000), "{name}");
    }
}
