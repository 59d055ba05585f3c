//! The folder of grades.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::tool::cli::output;
use crate::tool::files::{Destination, create_folder, fingerprint, read_text};
use crate::tool::grade::{Assignment, Cell, FINISHED, GRADES_JSON, Grades, Manual};
use crate::tool::report;
use crate::{Error, Result};

const GRADEBOOK: &str = "gradebook";

fn write(path: PathBuf, text: &str) -> Result<()> {
    Destination::new(&path)?.write(text.as_bytes())
}

/// An earlier run's file would be imported by mistake, so `None` removes it.
fn write_or_remove(path: PathBuf, text: Option<&str>) -> Result<()> {
    match text {
        Some(text) => write(path, text),
        None if path.exists() => fs::remove_file(path).map_err(Error::system),
        None => Ok(()),
    }
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn save(
    grades: &Grades,
    assignment: &Assignment,
    gradebook: Option<Vec<Vec<Cell>>>,
    out: &Path,
) -> Result<()> {
    set_aside_former_students(grades, out)?;
    for student in &grades.students {
        let folder = out.join("students").join(&student.owner.name);
        create_folder(&folder)?;
        write(folder.join("feedback.txt"), &report::feedback_text(grades, student))?;
        write(folder.join("feedback.html"), &report::feedback_html(grades, student))?;
        write(folder.join("results.json"), &report::gradescope(grades, student))?;
    }
    // Gradescope grades one student at a time, and looks here.
    let only = grades.students.first().filter(|_| grades.students.len() == 1);
    let results = only.map(|student| report::gradescope(grades, student));
    write_or_remove(out.join("results.json"), results.as_deref())?;
    Manual::write_template(out)?;
    write(out.join("class.html"), &report::class_page(grades))?;
    write(out.join(GRADES_JSON), &report::to_json(&report::grades_json(grades, assignment)))?;
    replace_table(out, "grades", Some(report::grades_csv(grades)))?;
    replace_table(out, GRADEBOOK, gradebook.map(report::gradebook_csv))
}

/// Their feedback would otherwise be handed back with this run's.
fn set_aside_former_students(grades: &Grades, out: &Path) -> Result<()> {
    let names: BTreeSet<_> = grades.students.iter().map(|own| &*own.owner.name).collect();
    for folder in files_in(&out.join("students")).filter(|path| path.is_dir()) {
        let Some(name) = folder.file_name().filter(|name| !names.contains(name)) else { continue };
        let former = out.join("former-students");
        create_folder(&former)?;
        let mut places =
            (0..).map(|count| former.join(name).with_added_extension("old".repeat(count)));
        let place = places.find(|place| !place.exists()).expect("there is no end to them");
        fs::rename(&folder, place).map_err(Error::system)?;
    }
    Ok(())
}

/// Shows that gemmlab wrote a table with these bytes.
fn receipt(out: &Path, bytes: &[u8]) -> PathBuf {
    out.join(FINISHED).join(format!("{}.written", fingerprint(&bytes)))
}

/// Any of them may have been imported since.
pub fn earlier_gradebooks(out: &Path) -> Result<Vec<String>> {
    let latest = out.join(GRADEBOOK).with_extension("csv");
    let is_unedited = fs::read(&latest).is_ok_and(|bytes| receipt(out, &bytes).exists());
    let copies = files_in(&out.join(FINISHED));
    let copies = copies.filter(|path| path.extension().is_some_and(|own| own == GRADEBOOK));
    copies.chain(is_unedited.then_some(latest)).map(|path| read_text(&path)).collect()
}

/// Marks may have been typed into the old table, so it is kept if gemmlab did not write it as it is.
fn replace_table(out: &Path, stem: &str, text: Option<String>) -> Result<()> {
    let path = out.join(stem).with_extension("csv");
    let copy =
        |to: &Path, bytes: &[u8]| Destination::new(to)?.with_permissions_of(&path).write(bytes);
    if let Some(text) = &text {
        write(receipt(out, text.as_bytes()), "")?;
    }
    match fs::read(&path) {
        Ok(old) if !receipt(out, &old).exists() => {
            let kept = out.join(format!("{stem}-edited-{}.csv", &fingerprint(&old)[..6]));
            if !kept.exists() {
                copy(&kept, &old)?;
            }
            output::note(&report::warning(&report::notes::table_kept(&path, &kept)));
        }
        Ok(old) if stem == GRADEBOOK => copy(&receipt(out, &old).with_extension(GRADEBOOK), &old)?,
        _ => {}
    }
    if let Some(text) = text.as_ref().filter(|_| stem == GRADEBOOK) {
        copy(&receipt(out, text.as_bytes()).with_extension(GRADEBOOK), text.as_bytes())?;
    }
    write_or_remove(path, text.as_deref())
}
