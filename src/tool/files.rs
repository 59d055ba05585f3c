//! Users' files: reading text and versioned TOML, writing atomically, and telling whether inputs
//! have changed.

use std::borrow::Cow;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::tool::npy;
use crate::{Error, Result};

const MAX_TEXT_BYTES: u64 = 16 << 20;

/// UTF-8, or UTF-16 after its byte order mark. Also says whether any bytes were not valid.
pub fn decoded(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    (text, is_damaged)
}

pub fn read_text(path: &Path) -> Result<String> {
    read_with(path, |bytes| decoded(bytes).0)
}

/// For a file that the compiler also reads, which it cannot do in UTF-16.
pub fn read_source(path: &Path) -> Result<String> {
    read_with(path, |bytes| encoding_rs::UTF_8.decode_with_bom_removal(bytes).0)
}

fn read_with(path: &Path, decode: fn(&[u8]) -> Cow<'_, str>) -> Result<String> {
    let read = || {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not an ordinary file"));
        }
        if metadata.len() > MAX_TEXT_BYTES {
            return Err(io::Error::other(format!(
                "it has {} bytes, and the limit is {}",
                metadata.len(),
                MAX_TEXT_BYTES
            )));
        }
        let text = decode(&fs::read(path)?).into_owned();
        if text.contains('\0') {
            return Err(io::Error::other("it is not text, or is UTF-16; save it as UTF-8"));
        }
        Ok(text)
    };
    read().map_err(|error| Error::usage(format!("cannot read {}: {error}", path.display())))
}

/// The first `bytes` of what a child process has written to `file`.
pub fn start_of(mut file: File, bytes: u64) -> io::Result<String> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(bytes).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).into_owned())
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path)
        .map_err(|error| Error::usage(format!("cannot create {}: {error}", path.display())))
}

/// A hash of `data`.
pub fn fingerprint(data: &impl serde::Serialize) -> String {
    let digest = Sha256::digest(serde_json::to_vec(data).expect("it is plain data"));
    digest[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The version is read first, so that a newer file is refused for that and not for some key.
pub fn parse_toml<T: serde::de::DeserializeOwned>(text: &str, format: u32) -> Result<T, String> {
    #[derive(serde::Deserialize)]
    struct Version {
        format: Option<u32>,
    }
    let complain = |error: toml::de::Error| error.to_string().trim_end().to_owned();
    match toml::from_str::<Version>(text).map_err(complain)?.format {
        Some(own) if own == format => toml::from_str(text).map_err(complain),
        Some(other) => {
            Err(format!("it has format {other}, and this gemmlab reads format {format}"))
        }
        None => Err(format!("it must begin with `format = {format}`")),
    }
}

/// A file that is written atomically. If it replaces one, it keeps that one's permissions.
pub struct Destination {
    path: PathBuf,
    /// The file whose permissions it takes, if that is another.
    model: Option<Metadata>,
}

impl Destination {
    /// Fails now, and not after a long run, if the file cannot be written.
    pub fn new(path: &Path) -> Result<Self> {
        // Write through a link, and leave the link.
        let resolved = path.canonicalize().or_else(|_| std::path::absolute(path));
        let destination = Self { path: resolved.unwrap_or_else(|_| path.to_owned()), model: None };
        if destination.path.exists() && !destination.path.is_file() {
            return Err(destination.failure(io::Error::other("it is not an ordinary file")));
        }
        destination.draft().map_err(|error| destination.failure(error))?;
        Ok(destination)
    }

    /// Requires one of `extensions`, so that a typo cannot overwrite someone's kernel.
    pub fn with_extension(path: &Path, extensions: &[&str]) -> Result<Self> {
        if !path
            .extension()
            .is_some_and(|own| extensions.iter().any(|wanted| own.eq_ignore_ascii_case(wanted)))
        {
            let message = format!(
                "will not write {}: its name must end in .{}",
                path.display(),
                extensions.join(" or .")
            );
            return Err(Error::usage(message));
        }
        Self::new(path)
    }

    /// An array may replace an earlier array, but nothing else, and none of the `taken` paths.
    pub fn for_array(path: &Path, taken: &[PathBuf]) -> Result<Self> {
        let (destination, mut start) = (Self::new(path)?, Vec::new());
        File::open(path)
            .and_then(|file| file.take(npy::MAGIC.len() as u64).read_to_end(&mut start))
            .ok();
        let why = if taken.contains(&destination.path) {
            "another argument uses it"
        } else if !start.is_empty() && start != npy::MAGIC {
            "it is not a .npy file"
        } else {
            return Ok(destination);
        };
        Err(Error::usage(format!("will not overwrite {}: {why}", path.display()))
            .with_help("choose another name for the output"))
    }

    /// For a copy of what `original` holds, which must be no easier to read.
    pub fn with_permissions_of(self, original: &Path) -> Self {
        Self { model: original.metadata().ok(), ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let written = self.filled_draft(bytes).and_then(|draft| Ok(draft.persist(&self.path)?));
        written.map(drop).map_err(|error| self.failure(error))
    }

    /// Leaves whatever is at `path` alone, and says whether it wrote.
    pub fn write_if_absent(path: &Path, bytes: &[u8]) -> Result<bool> {
        if path.symlink_metadata().is_ok() {
            return Ok(false);
        }
        let destination = Self::new(path)?;
        let written =
            destination.filled_draft(bytes).and_then(|draft| Ok(draft.persist_noclobber(path)?));
        written.map(|_| true).map_err(|error| destination.failure(error))
    }

    fn filled_draft(&self, bytes: &[u8]) -> io::Result<NamedTempFile> {
        let mut draft = self.draft()?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let model = self.model.clone().or_else(|| self.path.metadata().ok());
        // Made as an ordinary file, because a temporary one would be private to its owner.
        let create = |path: &Path| {
            let Some(model) = &model else { return File::create_new(path) };
            let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            // Only root may set the owner, and some file systems have no permissions.
            fchown(&file, None, Some(model.gid())).ok();
            fchown(&file, Some(model.uid()), None).ok();
            file.set_permissions(model.permissions()).ok();
            Ok(file)
        };
        tempfile::Builder::new().make_in(self.path.parent().unwrap_or(&self.path), create)
    }

    fn failure(&self, error: io::Error) -> Error {
        Error::usage(format!("cannot write {}: {error}", self.path.display()))
    }
}
