//! The store, and the folder that holds it.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use super::{Config, ConfigError};
use crate::store::{Spec, Store, StoreError};

/// The folder that is ours alone, wherever it lies.
const OWN_FOLDER: &str = ".greenroom";

impl Config {
    /// The store, which is opened or created on first use.
    pub async fn store(&self) -> Result<Arc<dyn Store>, ConfigError> {
        let open = || async {
            self.prepare_folder().await?;
            self.loaded.store_spec.open().await
        };
        Ok(self.loaded.store.get_or_try_init(open).await?.clone())
    }

    /// Where the store is.
    pub fn store_spec(&self) -> &Spec {
        &self.loaded.store_spec
    }

    /// Creates the `.greenroom` folder, private and ignored by git, if the store lies in one. Opening the store does too.
    pub async fn prepare_folder(&self) -> Result<(), StoreError> {
        let mut folders = self.loaded.store_spec.path().into_iter().flat_map(Path::ancestors);
        let is_own = |folder: &&Path| folder.ends_with(OWN_FOLDER) && !self.folder().starts_with(folder);
        let Some(own) = folders.find(is_own).map(Path::to_owned) else { return Ok(()) };
        let failed = |error: &dyn std::fmt::Display| {
            StoreError::Other(format!("cannot prepare {}: {error}; check the path and its permissions", own.display()))
        };
        let folder = own.clone();
        let prepared = tokio::task::spawn_blocking(move || make_private_and_ignored(&folder)).await;
        match prepared.map_err(|error| failed(&error))? {
            Err(error) if error.kind() != io::ErrorKind::ReadOnlyFilesystem => Err(failed(&error)),
            _ => Ok(()),
        }
    }
}

fn make_private_and_ignored(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        if fs::metadata(folder)?.permissions().mode() & 0o077 != 0 {
            fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
        }
    }
    // Never through a link that came with a clone.
    match fs::File::create_new(folder.join(".gitignore")) {
        Ok(mut file) => io::Write::write_all(&mut file, b"*\n"),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}
