//! The one rule for which files are secrets, by name.

/// Files and folders that hold credentials, at home or anywhere else.
pub(crate) const SECRET_PATHS: &str = ".ssh .aws .gnupg .azure .kube .docker/config.json .config/gh .config/gcloud \
    .cargo/credentials.toml .cargo/credentials .gem/credentials .config/git/credentials .local/share/greenroom .envrc \
    .netrc .npmrc .pgpass .pypirc .git-credentials .vault-token";
const SECRET_FILES: [&str; 5] = ["credentials.json", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const TEMPLATE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];

/// Judges a path in lower case, with `/` between its parts.
pub(crate) fn is_secret(relative: &str, is_dir: bool) -> bool {
    let name = relative.rsplit('/').next().unwrap_or_default();
    let env_file = (name.ends_with(".env") || name.starts_with(".env."))
        && !TEMPLATE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    // A remote's address in git's config may hold a token.
    let git_config = name == "config" && relative.split('/').any(|part| part == ".git");
    // A folder named `.env` is usually a Python environment.
    let secret_file = !is_dir && (env_file || git_config || SECRET_FILES.contains(&name));
    // Each of these starts with a dot, as few names do.
    let mut dotted = relative.match_indices('.').filter(|(at, _)| *at == 0 || relative[..*at].ends_with('/'));
    secret_file || dotted.any(|(at, _)| starts_with_secret(&relative[at..]))
}

fn starts_with_secret(path: &str) -> bool {
    let mut after = SECRET_PATHS.split(' ').chain([".greenroom"]).filter_map(|secret| path.strip_prefix(secret));
    after.any(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_known_wherever_they_lie_and_their_neighbours_are_not() {
        for path in [".npmrc", "web/.npmrc", ".kube/config", "me/.config/gh/hosts.yml", ".docker/config.json"] {
            assert!(is_secret(path, false), "{path}");
        }
        for path in ["my.npmrc", ".docker/dockerfile", ".config/ghost/theme", ".cargo/config.toml", ".env.example"] {
            assert!(!is_secret(path, false), "{path}");
        }
    }
}
