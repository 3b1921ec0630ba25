//! The one rule for which files are secrets, by name.

const SECRET_FOLDERS: [&str; 3] = [".ssh", ".aws", ".gnupg"];
const SECRET_FILES: &str =
    ".envrc .netrc .pgpass .pypirc .git-credentials credentials.json id_rsa id_dsa id_ecdsa id_ed25519";
const TEMPLATE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];

/// Judges a path in lower case, with `/` between its parts.
pub(crate) fn is_secret(relative: &str, is_dir: bool) -> bool {
    let name = relative.rsplit('/').next().unwrap_or_default();
    let env_file = (name.ends_with(".env") || name.starts_with(".env."))
        && !TEMPLATE_ENDINGS.iter().any(|ending| name.ends_with(ending));
    // A remote's address in git's config may hold a token.
    let git_config = name == "config" && relative.split('/').any(|part| part == ".git");
    // A folder named `.env` is usually a Python environment.
    let secret_file = !is_dir && (env_file || git_config || SECRET_FILES.split(' ').any(|secret| secret == name));
    secret_file || relative.split('/').any(|part| part == ".greenroom" || SECRET_FOLDERS.contains(&part))
}
