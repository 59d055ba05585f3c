use std::fs;
use std::io::{Cursor, Write};

use proptest::prelude::*;
use zip::write::SimpleFileOptions;

use super::*;

const KERNEL: &str = "__global__ ";
const STARTER: &[u8] = b"__global__ starter";

/// The name and the contents of each file.
type Listing<'a> = &'a [(&'a str, &'a [u8])];

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        writer.start_file(*name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// For a course whose exercises are `names`.
fn read(
    names: &[&str],
    files: &[(&str, &[u8])],
    input: &str,
    layout: Option<Arrangement>,
) -> Result<Class> {
    let home = tempfile::tempdir().unwrap();
    let exercises =
        names.iter().map(|name| format!("[[exercise]]\nname = '{name}'\nstarter = 'start.cu'\n"));
    let course = format!("format = 1\n{}", exercises.collect::<String>());
    for (name, bytes) in
        files.iter().chain(&[("course.toml", course.as_bytes()), ("start.cu", STARTER)])
    {
        let path = home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }
    let download = Download::read(&home.path().join(input), "".as_ref())?;
    Class::new(&download, &Course::read(&home.path().join("course.toml"))?, layout)
}

/// Each student, and then the text of each answer and its headers: `-` if missing, `?` if unclear.
/// A `?` after the text is a doubt.
fn summary(class: &Class) -> Vec<String> {
    let text = |choice: &Choice| match choice {
        Choice::Missing => "-".to_owned(),
        Choice::Unclear { .. } => "?".to_owned(),
        Choice::Found { files, doubt, .. } => {
            let header = files.headers.get("util.cuh").cloned().unwrap_or_default();
            let text = String::from_utf8_lossy(&[&files.source[..], &header].concat()).into_owned();
            let lines = text.lines().filter(|line| !line.starts_with('#'));
            String::from_iter(lines.chain(doubt.as_ref().map(|_| "?"))).replace(KERNEL, "")
        }
    };
    let line = |own: &Submission| {
        let answers: Vec<_> = own.choices.iter().map(text).collect();
        format!(
            "{}{}: {}",
            own.owner.name.display(),
            if own.is_late { " late" } else { "" },
            answers.join(" ")
        )
    };
    class.submissions.iter().map(line).collect()
}

fn unused(class: &Class) -> Vec<String> {
    let all = class.unowned.iter().chain(class.submissions.iter().flat_map(|own| &own.unused));
    all.map(|own| format!("{}: {}", own.path.display(), own.reason)).collect()
}

const TWO: [&str; 2] = ["10_add", "scan"];

#[test]
fn a_download_from_canvas_is_read_however_it_is_unpacked() {
    let own = zip(&[("lab\\10_add.cu", b"zipped"), ("__MACOSX/lab/._10_add.cu", b"junk")]);
    let files: [(&str, &[u8]); 11] = [
        ("one_101_9001_10_add.cu", b"old"),
        ("one_101_9005_10_add-1.cu", b"#include \"util.cuh\"\nnew"),
        ("one_101_9006_util-2.cuh", b"+header"),
        ("one_101_9007_Scan (1).CU", b"copy"),
        ("núñez_LATE_102_9002_lab.zip", &own),
        ("one_103_9003_scan.cu", b"__global__ namesake"),
        ("one_103_9004_add.cu", b"__global__ misnamed"),
        ("packed_104_9008_lab.tar.gz", b""),
        ("typed_105_text.html", b""),
        ("broken_106_9009_scan.cu", b"old"),
        ("broken_106_9010_lab-1.zip", b"PK"),
    ];
    let inside = |folder: &str| files.map(|(name, bytes)| (format!("{folder}/{name}"), bytes));
    fn borrowed<'a>(files: &'a [(String, &'a [u8])]) -> Vec<(&'a str, &'a [u8])> {
        files.iter().map(|(name, bytes)| (&name[..], *bytes)).collect()
    }
    for class in [
        read(&TWO, &[("all.zip", &zip(&files))], "all.zip", None),
        read(&TWO, &[("in/all.zip", &zip(&files)), ("in/roster.csv", b"")], "in", None),
        read(&TWO, &[("all.zip", &zip(&borrowed(&inside("again"))))], "all.zip", None),
        read(&TWO, &borrowed(&inside("in")), "in", None),
        read(&TWO, &borrowed(&inside("in/submissions")), "in", None),
    ] {
        let class = class.unwrap();
        let expected = [
            "broken_106: ? ?",
            "núñez_102 late: zipped -",
            "one_101: new+header copy",
            "one_103: ? namesake",
            "packed_104: ? ?",
            "typed_105: - -",
        ];
        assert_eq!(summary(&class), expected);
        let unused = unused(&class).join("\n");
        assert!(unused.contains("9004_add.cu: its name is not that of an exercise"), "{unused}");
        assert!(unused.contains("10_add-1.cu is graded in its place"), "{unused}");
    }
}

#[test]
fn a_download_from_moodle_is_read_with_or_without_folders() {
    let own = zip(&[("scan.cu", b"zipped")]);
    let download = zip(&[
        ("Student A_51_assignsubmission_file/src/scan.cu", b"newer layout"),
        ("Student A_51_assignsubmission_onlinetext/onlinetext.html", b""),
        ("Student B_52_assignsubmission_file_/work.zip", &own),
        ("Participant_53_assignsubmission_file_10_add.cu", b"flat"),
    ]);
    let class = read(&TWO, &[("all.zip", &download)], "all.zip", None).unwrap();
    assert_eq!(
        summary(&class),
        ["Participant_53: flat -", "Student A_51: - newer layout", "Student B_52: - zipped"]
    );
}

#[test]
fn a_stray_file_hides_nobody_and_a_backup_is_no_student() {
    let files: [(&str, &[u8]); 3] =
        [("in/scan.cu", b"top"), ("in/a/scan.cu", b"a"), ("in/b_10_add.cu", b"b")];
    let class = read(&TWO, &files, "in", None).unwrap();
    assert_eq!(summary(&class), ["a: - a", "b: b -"]);
    assert_eq!(unused(&class), ["scan.cu: its name does not say whose it is"]);
    assert_eq!(
        summary(&read(&TWO, &files, "in", Some(Arrangement::Student)).unwrap()),
        ["in: b ?"]
    );

    let own = read(&TWO, &files[..2], "in", None).unwrap();
    assert!(summary(&own) == ["in: - ?"] && own.warnings[0].contains("--layout class"));
}

/// What is graded for one student with these files, in a course of `exercises`.
fn chosen(exercises: &[&str], files: &[(&str, &[u8])]) -> String {
    let class = read(exercises, &[("s.zip", &zip(files))], "s.zip", Some(Arrangement::Student));
    summary(&class.unwrap()).remove(0)["s: ".len()..].to_owned()
}

#[test]
fn a_starter_never_beats_work_and_different_work_goes_to_review() {
    let (work, other): (&[u8], &[u8]) = (b"__global__ work", b"__global__ other");
    let handout = zip(&[("lab/scan.cu", b"\xef\xbb\xbf// Mine.\r\n__global__  starter")]);
    let harness = b"#include \"scan.cu\"\nmain";
    let cases: [(Listing<'_>, &str, &str); 14] = [
        (&[("scan.cu", work), ("lab-4.zip", &handout)], "work", "- work"),
        (&[("scan.cu", STARTER), ("old/deep/scan (1).cu", work)], "work", "- work"),
        (&[("scan.cu", STARTER), ("scan_final.cu", work)], "work", "- work"),
        (&[("scan.cu", STARTER), ("mine.cu", work)], "work", "? ?"),
        (&[("scan.cu", STARTER), ("main.cu", harness)], "starter", "- starter"),
        (&[("scan.cu", STARTER), ("01_first_kernel.cu", work)], "starter", "- starter"),
        (&[("scan-2026-09-30.cu", other), ("scan-2026-10-01.cu", work)], "?", "- ?"),
        (&[("scan.cu", work), ("scan2.cu", other)], "?", "- ?"),
        (&[("scan.cu", work), ("backup/scan.cu", b"__global__ work // Again.")], "work", "- work"),
        (&[("scan.cu", work), ("scan_test.cu", harness)], "work", "- work"),
        (&[("scan.cu", work), ("final.7z", b"")], "work?", "? work?"),
        (&[("q1.cu", work), ("q2.cu", other)], "?", "? ?"),
        (&[("answers.txt", work)], "?", "? ?"),
        (&[("Scan.pdf", b"")], "?", "- ?"),
    ];
    for (files, alone, of_two) in cases {
        let found = [chosen(&["scan"], files), chosen(&TWO, files)];
        assert_eq!(found, [alone, of_two], "{:?}", files[files.len() - 1].0);
    }

    let files = [("in/scan.cu", STARTER), ("in/a/scan.cu", work)];
    assert_eq!(summary(&read(&TWO, &files, "in", None).unwrap()), ["a: - work"]);
    let files = [("in/a_101_9001_scan.cu", work), ("in/a_101_9002_scan-1.cu", STARTER)];
    assert_eq!(summary(&read(&TWO, &files, "in", None).unwrap()), ["a_101: - work"]);
}

#[test]
fn an_include_finds_the_file_that_its_author_meant() {
    let cases: [(&str, Listing<'_>, &str); 10] = [
        ("util.cuh", &[("lab/util.cuh", b"own"), ("lab/util-1.cuh", b"other")], "own"),
        ("util.cuh", &[("lab/Util.CUH", b"own"), ("other/util.cuh", b"other")], "own"),
        ("util.cuh", &[("lab/util (1).cuh", b"own")], "own"),
        ("util.cuh", &[("include/util.cuh", b"own")], "own"),
        ("../util.cuh", &[("util.cuh", b"own")], "own"),
        ("..\\inc\\util.cuh", &[("inc/util.cuh", b"own"), ("util.cuh", b"other")], "own"),
        ("kernel.cu", &[("lab/kernel.cu", b"#include \"util.cuh\""), ("util.cuh", b"own")], "own"),
        ("util.cuh", &[("a/util.cuh", b"own"), ("b/util.cuh", b"other")], "?"),
        ("scan.cu/util.cuh", &[("lab/scan.cu/util.cuh", b"own")], "own"),
        ("table.bin", &[("lab/table.bin", b"")], "?"),
    ];
    for (include, others, expected) in cases {
        let source = format!(" #  include \"{include}\" // Mine.");
        let files = [&[("lab/scan.cu", source.as_bytes())], others].concat();
        assert_eq!(chosen(&["scan"], &files).rsplit('.').next(), Some(expected), "{others:?}");
    }

    let source: &[u8] = b"#include \"util.cuh\"\n#include \"util-1.cuh\"\n";
    let files: [(&str, &[u8]); 5] = [
        ("in/a_101_9001_scan.cu", source),
        ("in/a_101_9002_util.cuh", b"own"),
        ("in/a_101_9003_util-1.cuh", b"other"),
        ("in/b_scan.cu", source),
        ("in/util.cuh", b"common"),
    ];
    let class = read(&TWO, &files, "in", None).unwrap();
    assert!(summary(&class) == ["a_101: - own", "b: - common"] && unused(&class).is_empty());
}

#[test]
fn with_one_exercise_a_file_needs_no_particular_name() {
    let files: [(&str, &[u8]); 11] = [
        ("in/e/lab4.cu", b"only"),
        ("in/f_103_9005_scan.cu", b"exact"),
        ("in/f_103_9006_old_scan.cu", b"later"),
        ("in/g/scan.cu", b"no\0mark"),
        ("in/a.cu", b"lone"),
        ("in/a/scan.cu", b"folder"),
        ("in/b.cu", b"lone"),
        ("in/c_101_9001_mine.cu", b"old"),
        ("in/c_101_9002_mine-1.cu", b"new"),
        ("in/d_102_9003_mine.cu", b"this"),
        ("in/d_102_9004_test.cu", b"or that"),
    ];
    let class = read(&["scan"], &files, "in", None).unwrap();
    assert_eq!(
        summary(&class),
        [
            "a: folder",
            "a.cu: lone",
            "b: lone",
            "c_101: new",
            "d_102: ?",
            "e: only",
            "f_103: ?",
            "g: no\0mark?"
        ]
    );
}

#[test]
fn an_archive_past_a_limit_costs_only_its_owner_a_review() {
    let nested = (0..4).fold(zip(&[("scan.cu", b"deep")]), |inner, _| zip(&[("more.zip", &inner)]));
    let names: Vec<_> = (0..20_001).map(|number| number.to_string()).collect();
    let many = zip(&Vec::from_iter(names.iter().map(|name| (&name[..], &b""[..]))));
    let download = zip(&[
        ("bomb.zip", &zip(&[("scan.cu", &vec![b' '; 3 << 20])])),
        (
            "clash.zip",
            &zip(&[("scan.cu", b"clash"), ("util.cuh/util.cuh", b""), ("scan.cu/a.h", b"")]),
        ),
        ("escapes.zip", &zip(&[("../../scan.cu", b"out"), ("/10_add.cu", b"out")])),
        ("fine/scan.cu", b"fine"),
        ("many.zip", &many),
        ("nested.zip", &nested),
        ("twice.zip", &zip(&[("a/scan.cu", b"this"), ("b/scan.cu", b"or that")])),
    ]);
    let class = read(&TWO, &[("all.zip", &download)], "all.zip", None).unwrap();
    let expected = [
        "bomb: - ?",
        "clash: - clash",
        "escapes: ? ?",
        "fine: - fine",
        "many.zip: ? ?",
        "nested: ? ?",
        "twice: - ?",
    ];
    assert_eq!(summary(&class), expected);
    assert!(
        matches!(&class.submissions[1].choices[1], Choice::Found { files, .. } if files.headers.is_empty())
    );
    let error = read(&TWO, &[("cut.zip", &download[..999])], "cut.zip", None).err().unwrap();
    assert!(error.to_string().starts_with("cannot grade"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: proptest::test_runner::RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_file_is_graded_or_listed_once(
        names in prop::collection::btree_set(
            r"((a|b|\.git|A_1_assignsubmission_file)/){0,3}(a_|b_LATE_101_9_|c_102_8_)?(scan|10_add|util|x)(-1| \(2\))?\.(cu|cuh|pdf|zip|rar)",
            1..12,
        ),
        exercises in 1..=2_usize,
    ) {
        // Each file holds its own name.
        let files: Vec<_> = names.iter().map(|name| (&name[..], name.as_bytes())).collect();
        let class = match read(&TWO[..exercises], &[("all.zip", &zip(&files))], "all.zip", None) {
            Err(error) if error.to_string().contains("holds no submissions") => return Ok(()),
            other => other.unwrap(),
        };
        let mut graded = BTreeSet::new();
        for choice in class.submissions.iter().flat_map(|own| &own.choices) {
            if let Choice::Found { files, .. } = choice {
                graded.extend(files.headers.values().chain([&files.source]).map(|name| String::from_utf8(name.clone()).unwrap()));
            }
        }
        let listed = unused(&class).into_iter().map(|line| line.split(": ").next().unwrap().to_owned());
        let mut all: Vec<_> = graded.into_iter().chain(listed).collect();
        all.sort();
        prop_assert_eq!(all, Vec::from_iter(names));
    }
}
