//! Source files' paths as their repository has them.

use std::{
    env,
    path::{Path, PathBuf},
};

fn root_above(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// A file's path from the top of the git repository that the current folder is in, else from the top of the file's
/// own repository, else from the current folder. It stays absolute if the file is in none of these.
pub fn relative_path(file: &str) -> PathBuf {
    let path = Path::new(file)
        .canonicalize()
        .unwrap_or_else(|_| file.into());
    let current = env::current_dir().unwrap_or_default();
    let roots = [root_above(&current), root_above(&path), Some(&current)];
    let relative = roots
        .into_iter()
        .flatten()
        .find_map(|root| path.strip_prefix(root).ok());
    relative.unwrap_or(&path).into()
}
