//! Users' own kernels among the contenders of `lab` and `bench`.

use std::path::Path;

use super::output;
use crate::tool::check::{CheckFlags, check};
use crate::tool::course::Folder;
use crate::tool::lab::{Checked, Session};
use crate::tool::report;
use crate::types::Card;
use crate::workload::UserFile;
use crate::{Contender, Error, Precision, Result};

pub const FLAGS_HEADING: &str = "For your own files, as for `check`";

/// Whether a name in `--kernels` means a user's file. One that exists wins over a rung's.
pub fn is_file(name: &str) -> bool {
    let (path, kinds) = (Path::new(name), ["cu", "cuh", "ptx"]);
    path.extension().is_some_and(|own| kinds.iter().any(|kind| own.eq_ignore_ascii_case(kind)))
        && (path.exists() || Contender::select(&[name.to_owned()]).is_err())
}

/// Checks each file, compiled for the session's GPU or else for `card`, and puts it ahead of `auto`
/// and cuBLAS.
pub fn add(
    contenders: &mut Vec<Contender>,
    files: &[String],
    flags: &CheckFlags,
    session: &Session,
    card: Card,
) -> Result<()> {
    if files.is_empty() && *flags != CheckFlags::default() {
        let message =
            "flags such as --kernel and --block are for your own file, and none was given";
        return Err(
            Error::usage(message).with_help("name one in `bench --kernels` or `lab --with`")
        );
    }
    let card = session.machine().gpu.as_ref().map_or(card, |gpu| Card::like(gpu.sm));
    for (index, file) in files.iter().enumerate() {
        if !files[..index].contains(file) {
            let is_later =
                |own: &Contender| matches!(own, Contender::Auto(_) | Contender::Cublas(_));
            let place = contenders.iter().position(is_later).unwrap_or(contenders.len());
            contenders.insert(place, checked(file, flags, card)?);
        }
    }
    Ok(())
}

fn checked(file: &str, flags: &CheckFlags, card: Card) -> Result<Contender> {
    let (path, name) = (Path::new(file), report::printable(file));
    output::note(&report::notes::checking(&name));
    // With no flags, an exercise's file is launched as its exercise specifies.
    let flags = match Folder::holding(path)?.filter(|_| *flags == CheckFlags::default()) {
        Some((_, exercise)) => &CheckFlags::from_text(exercise.flags_text())?,
        None => flags,
    };
    let outcome = check(path, flags, None, card)?;
    if let Some(tried) = &outcome.tried {
        output::note(&report::notes::on_call(&tried.subject, Some(&tried.calling)));
    }
    let precision =
        outcome.tried.as_ref().map_or(Precision::F32, |tried| tried.calling.signature.input);
    let checked = match (outcome.failures.first(), outcome.tried) {
        (None, Some(tried)) => {
            let (subject, signature, multiple_of) =
                (tried.subject, tried.calling.signature, tried.calling.multiple_of);
            Ok(Checked { subject, signature, multiple_of, card })
        }
        (failure, _) => {
            Err(failure.expect("a kernel that was not tried has failed").to_error(&name))
        }
    };
    Ok(UserFile::enter(name, precision, checked))
}
