//! Unpacks gzip files into a temporary folder, where every reader can open them as it does any other.

use super::run_name::without_ending;
use crate::model::{Sink, Source};
use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};
use tempfile::TempDir;

const MAGIC: &[u8] = b"\x1f\x8b";
/// docs/formats.md states the size.
const MOST_BYTES: u64 = 1 << 30;

/// The name that a file has once it is unpacked.
pub fn unpacked_name(path: &Path) -> &Path {
    without_ending(path, ".gz").unwrap_or(path)
}

pub fn is_packed(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    path.is_file()
        && File::open(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
        && start == MAGIC
}

fn unpack(packed: &Path, unpacked: &Path) -> Result<()> {
    let mut contents = MultiGzDecoder::new(File::open(packed)?).take(MOST_BYTES + 1);
    let bytes = io::copy(&mut contents, &mut File::create_new(unpacked)?)
        .context("it could not be unpacked")?;
    ensure!(
        bytes <= MOST_BYTES,
        "it unpacks to more than 1 GiB. Unpack it with gunzip first"
    );
    ensure!(
        !is_packed(unpacked),
        "it is packed twice. Unpack it with gunzip first"
    );
    Ok(())
}

/// Files that belong together, some of which were packed.
pub struct Unpacked {
    pub files: Vec<PathBuf>,
    folder: TempDir,
}

impl Unpacked {
    /// A file that is there both packed and not is taken once.
    pub fn new(files: &[PathBuf]) -> Result<Self> {
        let folder = TempDir::with_prefix("hsaprof-")
            .context("cannot make a temporary folder. Set TMPDIR to another")?;
        let mut unpacked = Self {
            files: Vec::new(),
            folder,
        };
        for file in files {
            let path = unpacked
                .folder
                .path()
                .join(unpacked_name(file).file_name().unwrap_or_default());
            if path.exists() {
                continue;
            }
            let made = if is_packed(file) {
                unpack(file, &path)
            } else {
                fs::canonicalize(file)
                    .and_then(|whole| symlink(whole, &path))
                    .map_err(Into::into)
            };
            made.with_context(|| format!("cannot read {}", file.display()))?;
            unpacked.files.push(path);
        }
        Ok(unpacked)
    }

    /// Keeps the files for as long as their source is read.
    pub fn holding(self, source: Box<dyn Source>) -> impl Source {
        UnpackedSource {
            source,
            _files: self,
        }
    }
}

struct UnpackedSource {
    source: Box<dyn Source>,
    _files: Unpacked,
}

impl Source for UnpackedSource {
    fn replay(&self, sink: &mut dyn Sink) -> Result<()> {
        self.source.replay(sink)
    }
}
