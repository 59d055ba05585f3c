//! From marks to a grade book.

use std::fs;

use proptest::prelude::*;

use super::*;
use crate::tool::grade::submissions::{Lms, Owner};

/// A name, an account, and points out of 10, or none yet.
type Row<'a> = (&'a str, Option<(Lms, &'a str)>, Option<f64>);

fn grades(students: &[Row<'_>]) -> Grades {
    let student = |&(person, account, manual_points): &Row<'_>| Student {
        owner: Owner {
            name: person.into(),
            person: person.into(),
            account: account.map(|(lms, id)| (lms, id.into())),
        },
        is_late: false,
        marks: vec![Mark { manual_points, ..Mark::new(Status::NeedsReview, String::new()) }],
        unused: Vec::new(),
    };
    Grades {
        nvcc: String::new(),
        is_confined: true,
        edition: None,
        exercises: Course::built_in(crate::tool::course::Edition::FIRST).exercises[..1].to_vec(),
        students: students.iter().map(student).collect(),
        unowned: Vec::new(),
        absent: Vec::new(),
        kept: Vec::new(),
        warnings: Vec::new(),
    }
}

fn csv_after(
    earlier: &[String],
    roster: impl AsRef<[u8]>,
    column: Option<&str>,
    grades: &mut Grades,
) -> Result<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, roster).unwrap();
    let owners: Vec<_> = grades.students.iter().map(|own| &own.owner).collect();
    let gradebook = Gradebook::new(Some(Roster::read(file.path())?), column, &owners)?.unwrap();
    Ok(crate::tool::report::gradebook_csv(gradebook.table(grades, earlier, |_, _| "a\\b".into())))
}

fn table(
    roster: impl AsRef<[u8]>,
    column: Option<&str>,
    grades: &mut Grades,
) -> Result<Vec<String>> {
    let text = csv_after(&[], roster, column, grades)?;
    let rows = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    Ok(rows.into_records().map(|row| Vec::from_iter(&row.unwrap()).join("|")).collect())
}

fn from_canvas() -> Grades {
    let row = |id| ("a", Some((Lms::Canvas, id)), Some(5.0));
    grades(&["101", "102"].map(row))
}

#[test]
fn canvas_gets_one_column_and_no_empty_cell() {
    let export =
        "\u{feff}Student;ID;SIS User ID;SIS Login ID;Section;Lab 1 (7);Lab 2 (8);Current Score\r
;;;;;Manual Posting;;\r
    Points Possible;;;;;5,00;25,00;(read only)\r
One, A;101;S1;a1;X;4,00;;80\r
One, A;102;S2;a2;X;;;\r
Review, B;103;S3;b;X;;;\r
Excused, C;104;S4;c;X;;EX;\r
Absent, D;105;S5;d;X;;;\r
Student, Test;106;;e;X;;;\r
";
    let canvas = |name, id, points| (name, Some((Lms::Canvas, id)), points);
    let mut grades = grades(&[
        canvas("onea", "102", Some(0.0)),
        canvas("onea", "101", Some(7.5)),
        canvas("reviewb", "103", None),
        canvas("excusedc", "104", Some(1.0)),
        canvas("absentd", "999", Some(1.0)),
    ]);
    let expected = [
        "Student|ID|SIS User ID|SIS Login ID|Section|Lab 2 (8)",
        "    Points Possible|||||25",
        "One, A|101|S1|a1|X|18.75",
        "One, A|102|S2|a2|X|0",
    ];
    assert_eq!(table(export, Some("lab 2"), &mut grades).unwrap(), expected);
    assert_eq!(grades.absent, ["Absent, D"]);
    assert!(
        grades.warnings[0].contains("`absentd` fits 0 people")
            && grades.warnings[1].contains("scaled")
    );
    assert_eq!(table(export, None, &mut grades).unwrap()[1], "    Points Possible|||||10");
}

#[test]
fn moodles_worksheet_is_filled_in_and_keeps_a_teachers_comment() {
    let worksheet =
        "Identifier,Full name,Group,Grade,Maximum grade,Last modified (grade),Feedback comments
Participant 51,Student A,,,100.00,-,
Participant 52,Student B,Team 1,,100.00,-,- good work 
Participant 53,Student C,Team 1,,100.00,-,Marked with gemmlab: old
Participant 54,Student D,,,100.00,-,
";
    let mut grades = grades(&[
        ("Renamed", Some((Lms::Moodle, "51")), Some(9.0)),
        ("Team 1", Some((Lms::Moodle, "54")), Some(5.0)),
    ]);
    let expected = [
        "Participant 51|Student A||90|100.00|-|Marked with gemmlab: a&#92;b",
        "Participant 52|Student B|Team 1|50|100.00|-|- good work ",
        "Participant 53|Student C|Team 1|50|100.00|-|Marked with gemmlab: a&#92;b",
    ];
    assert_eq!(table(worksheet, None, &mut grades).unwrap()[1..], expected);
    assert_eq!(grades.absent, ["Student D"]);
}

#[test]
fn canvass_export_gives_one_grade_book_however_it_was_saved() {
    let clean = "Student,ID,Section,Lab (7)\n  Points Possible,,,1000.00\nÁ,101,,\nB,102,,EX\n";
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let translated = clean.replace("Student,ID,Section", "Estudiante,ID,Sección");
    let variants: [Vec<u8>; 11] = [
        clean.replace("Section,", "").replace(",,", ",").into(),
        translated.replace("Points Possible", "Puntos posibles").into(),
        format!("Student,grades\nName,CS 101,,\n,,,\n{clean},,,\n").into(),
        format!("sep=;\r\n{}", clean.replace(',', ";").replace("1000.00", "1.000,00")).into(),
        clean.replace("1000.00", "\"1,000.00\"").into(),
        clean.replace("1000.00", "\"1\u{a0}000,00\"").into(),
        clean.replace("1000.00", "1000").replace("EX", "Excused").replace('\n', "\r").into(),
        clean.replace("Student,ID,Section", " STUDENT , Id , section ").into(),
        clean.replace("\n  Points", "\n,,,Manual Posting\n  Points").into(),
        utf16(format!("\u{feff}{}", clean.replace(',', "\t"))),
        clean.into(),
    ];
    for variant in variants {
        let expected = ["Student|ID|Section|Lab (7)", "    Points Possible|||1000", "Á|101||500"];
        let found = table(&variant, Some("Lab"), &mut from_canvas());
        assert_eq!(found.unwrap(), expected, "{}", String::from_utf8_lossy(&variant));
    }
    for (from, to, why) in [
        ("1000.00", "\"1,000\"", "either decimals or thousands"),
        ("1000.00", "0.00", "no points to give"),
        ("1000.00", "", "does not say what `Lab (7)` is out of"),
        ("  Points Possible,,,1000.00\n", "", "does not say what `Lab (7)` is out of"),
        ("Lab (7)", "Lab 4: Tiles (7)", "but one is `Lab 4: Tiles (7)`"),
        (",ID,", ",Identifiant,", "not the `ID` column"),
    ] {
        let error = table(clean.replace(from, to), Some("Lab"), &mut from_canvas()).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
}

#[test]
fn only_a_grade_or_a_comment_that_gemmlab_wrote_is_replaced() {
    let worksheet = |grade: &str, comment: &str| {
        format!(
            "Identifier,Grade,Maximum grade,Feedback comments\nParticipant 1,{grade},10,{comment}\n"
        )
    };
    let mut grades = grades(&[("a", Some((Lms::Moodle, "1")), Some(9.0))]);
    let (old, new) = ("Marked with gemmlab: 4<br>points", "Marked with gemmlab: a&#92;b");
    let (respelled, extended) = (old.replace("<br>", "<br />"), format!("{old}. See me"));
    for (held, expected) in [
        (worksheet("\"4,00\"", &respelled), Some(new)),
        (worksheet("4.00", &extended), Some(&extended[..])),
        (worksheet("9", ""), Some(new)),
        (worksheet("6.00", old), None),
    ] {
        let written = csv_after(&[worksheet("4", old)], held, None, &mut grades).unwrap();
        assert_eq!(
            written.lines().nth(1),
            expected.map(|own| format!("Participant 1,9,10,{own}")).as_deref()
        );
    }
    assert_eq!(grades.kept, ["Participant 1 keeps `6.00`, in place of 9"]);
}

#[test]
fn the_closest_spelling_of_a_name_wins() {
    let people = ["张伟", "章伟", "王芳", "Li Wei", "Wei Li", "Lê Tuấn", "Lê Tuân", "Søren Groß"];
    let roster = format!("Name\n{}\n\"Kim, Lee\"\n\"Lee, Kim\"\n", people.join("\n"));
    for (name, expected) in [
        ("章伟", Some("章伟")),
        ("汪芳", None),
        ("wang_fang", None),
        ("Wei Li", Some("Wei Li")),
        ("li_wei", Some("Li Wei")),
        ("Le\u{302} Tua\u{302}n", Some("Lê Tuân")),
        ("le_tuan", None),
        ("gross-soren", Some("Søren Groß")),
        ("soren_gross_2026_10", Some("Søren Groß")),
        ("Lee, Kim", Some("Lee, Kim")),
        ("lee_kim", None),
    ] {
        let rows = table(&roster, None, &mut grades(&[(name, None, Some(1.0))])).unwrap();
        assert_eq!(rows.get(1).map(|row| row.trim_end_matches("|1")), expected, "{name}");
    }
}

#[test]
fn one_name_like_canvass_does_not_discard_the_roster() {
    let mut grades =
        grades(&[("a", Some((Lms::Canvas, "12345")), Some(1.0)), ("b", None, Some(2.0))]);
    let rows = table("Name,ID\na,1\nb,12345\n", None, &mut grades).unwrap();
    assert_eq!(rows, ["Name|ID|gemmlab", "a|1|1", "b|12345|2"]);
}

#[test]
fn a_roster_that_would_be_misread_is_refused() {
    let mut grades = grades(&[("José", Some((Lms::Moodle, "51")), Some(1.0))]);
    let rosters: [(&[u8], &str); 4] = [
        (b"ID;Name;Bewertung;Bestwertung\nTeilnehmer/in51;Jose;;100,00\n", "not in English"),
        (b"Name\nJos\xe9\n", "not UTF-8"),
        (b"Identifier,Grade,Maximum grade,Feedback comments\nP 51,,9,tr\xe8s bien\n", "not UTF-8"),
        (b"Name,Assignment: Lab (Percentage)\nJose,-\n", "not in points"),
    ];
    for (roster, why) in rosters {
        let error = table(roster, Some("Lab"), &mut grades).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_maximum_is_read_in_any_locale(
        cents in 0..10_000_000_000_u64,
        (group, point) in prop::sample::select(&[(",", "."), (".", ","), ("\u{202f}", ","), ("’", "."), ("", ",")][..]),
    ) {
        let whole = (cents / 100).to_string();
        let groups = whole.as_bytes().rchunks(3).rev().map(|digits| str::from_utf8(digits).unwrap());
        let text = format!("{}{point}{:02}", Vec::from_iter(groups).join(group), cents % 100);
        prop_assert_eq!(roster::number_in(&text), Ok(cents as f64 / 100.0));
    }

    #[test]
    fn everyone_is_found_by_their_exact_name(names in prop::collection::btree_set("[aáb张章]{1,2}( [aáb张章]{1,2}){0,2}", 1..12)) {
        let roster = Roster::parse(&format!("Name\n{}", Vec::from_iter(names.clone()).join("\n"))).unwrap();
        let directory = identity::Directory::of(&roster);
        for (row, name) in names.iter().enumerate() {
            prop_assert_eq!(directory.named(name), [row]);
        }
    }
}

#[test]
fn in_a_plain_roster_nobody_is_guessed() {
    let roster = "Class list,,,\n\nFirst name,Last name,Email address,Course total (Real)
Á,de la Ñ,a@example.edu,-
B,Same,b1@example.edu,-
B,Same,b2@example.edu,-
C,Twice,c@example.edu,-
,,,
";
    let names = ["de_la_n_a", "B Same", "b2", "c", "C Twice"];
    let mut grades = grades(&names.map(|name| (name, None, Some(3.0))));
    let expected = [
        "First name|Last name|Email address|Lab",
        "Á|de la Ñ|a@example.edu|3",
        "B|Same|b2@example.edu|3",
    ];
    assert_eq!(table(roster, Some("Lab"), &mut grades).unwrap(), expected);
    assert!(
        grades.warnings[0].contains("`B Same` fits 2")
            && grades.warnings[1].contains("are both C Twice")
    );

    assert!(grades.absent.is_empty());

    for (roster, why) in [
        ("ID,Nom\n", "lists no students"),
        (
            "Student,ID,Section,gemmlab\nPoints Possible,,,(read only)\nA,1,,\n",
            "computes `gemmlab` itself",
        ),
        ("Nom,Note\nA,1\n", "no heading"),
        ("Name,ID\nOne, A,1\n", "more cells"),
        ("Identifier,Grade,Scale\nParticipant 1,,Pass\n", "graded in points"),
    ] {
        assert!(
            table(roster, None, &mut grades).unwrap_err().to_string().contains(why),
            "{roster}"
        );
    }
}
