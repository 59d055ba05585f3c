//! `lab --report` and `bench --plot`.

use std::process::Command;

use serde_json::{Value, json};

use crate::workspace::Workspace;

/// Appended to the page, this replaces it with what the browser has made of it.
const PROBE: &str = "<script>onload = () => {
    const all = selector => [...document.querySelectorAll(selector)];
    const look = kind => { const s = getComputedStyle(document.querySelector('.tag.' + kind), '::before'); return [s.borderColor, s.background]; };
    document.body.textContent = JSON.stringify({
        fetched: performance.getEntriesByType('resource').length,
        overflows: document.documentElement.scrollWidth > innerWidth,
        looks: ['measured', 'simulated', 'predicted', 'model', ...all('.tag.published').map(() => 'published')].map(look),
        speeds: all('#speeds .chart > :not(.axis)').map(row => row.className),
        bars: all('#speeds .track').map(track => [
            track.firstChild.getBoundingClientRect().width / track.clientWidth,
            +track.nextSibling.firstChild.textContent.replace(/[~,]/g, '')]),
        marks: all('#speeds .marks span').map(mark => mark.textContent),
        summary: document.querySelector('#summary').textContent,
        traffic: all('#traffic .bar').map(bar => bar.getBoundingClientRect().width),
        dots: all('#roofline circle').filter(dot => dot.getBoundingClientRect().width > 0).length,
        rows: all('#ladder tr').length,
        machine: document.querySelector('#machine').textContent,
    });
}</script>";

fn in_chromium(home: &Workspace, width: u32) -> Value {
    home.write("probed.html", home.read("lab.html") + PROBE);
    let mut chromium = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args("--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --disable-sync --dump-dom".split(' '));
    // As root it does not start otherwise.
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium
        .arg(format!("--window-size={width},900"))
        .arg(format!("--user-data-dir={}", home.path("profile").display()));
    let page =
        String::from_utf8(chromium.arg(home.path("probed.html")).output().unwrap().stdout).unwrap();
    serde_json::from_str(page.split_once("<body>").unwrap().1.split_once("</body>").unwrap().0)
        .unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn with_no_gpu_the_page_shows_predictions_as_such_and_fits_a_narrow_window() {
    let (home, rungs) = (Workspace::new(), gemmlab::ladder().count());
    home.run("lab --size 128 --report lab.html").exits(0);
    for width in [1200, 500] {
        let page = in_chromium(&home, width);
        assert_eq!(
            [&page["fetched"], &page["overflows"], &page["dots"]],
            [&json!(0), &json!(false), &json!(rungs)]
        );
        let kinds = [vec!["measured"; 6], vec!["predicted"; rungs + 4], vec!["published"; 3]];
        assert_eq!(page["speeds"], json!(kinds.concat()));
        // Every bar is on the one scale that the axis marks.
        assert_eq!(page["marks"], json!(["0", "200k", "400k", "600k", "800k"]));
        for bar in page["bars"].as_array().unwrap() {
            let [length, gflops] = [0, 1].map(|at| bar[at].as_f64().unwrap());
            assert!((length - gflops / 800e3).abs() < 0.01, "{bar}");
        }
        assert!(page["summary"].as_str().unwrap().contains("× the speed of the CPU"), "{page}");
        let looks = &page["looks"];
        assert!(
            (0..5).all(|kind| (0..kind)
                .all(|other| (0..2).all(|part| looks[kind][part] != looks[other][part]))),
            "{looks}"
        );
        let [naive, coalesced] = [0, 1].map(|rung| page["traffic"][rung].as_f64().unwrap());
        assert!((naive / coalesced / 6.6 - 1.0).abs() < 0.05, "{page}");
    }
}

#[test]
#[cfg(feature = "cuda")]
#[ignore = "needs Chromium"]
fn with_a_gpu_every_speed_is_measured_and_the_machines_text_stays_text() {
    let home = Workspace::new();
    let mut lab = crate::common::with_stand_in(crate::common::BINARY);
    lab.current_dir(home.path("")).env("NVIDIA_TF32_OVERRIDE", "<i>1</i>");
    let rows =
        crate::common::run(&mut lab, "lab --size 32 --iterations 1 --report lab.html --json")
            .exits(0)
            .rows();
    let page = in_chromium(&home, 1200);
    let timed = rows.iter().filter(|row| row["error"].is_null()).count();
    assert_eq!(page["speeds"], json!(vec!["measured"; timed]));
    assert_eq!(page["rows"], rows.len() + 1);
    let machine = page["machine"].as_str().unwrap();
    assert!(machine.contains("Stand-in L4") && machine.contains("&lt;i&gt;1"), "{machine}");
}

#[test]
fn the_plot_has_a_point_for_each_timed_size_and_none_for_counts() {
    let home = Workspace::new();
    home.run("bench --kernels cpu,naive --sizes 8,16,32x16x8 --device sim --plot").exits(0);
    let plot = home.read("bench.svg");
    assert!(
        plot.matches("<circle").count() == 3
            && plot.contains("matrixmultiply")
            && !plot.contains("naive")
    );
    home.run("bench --kernels cpu --sizes 8 --plot one.svg").exits(0);
    home.run("bench --kernels naive --sizes 8 --device sim --plot")
        .exits(2)
        .says("nothing was timed");
    assert_eq!(home.read("bench.svg"), plot);
    home.write("mine.cu", "").run("lab --report mine.cu").exits(2).says("must end in .html");
}
