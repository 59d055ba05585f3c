//! Rules of counting, ordering and launching, on PTX small enough to check by eye.

use serde_json::Value;

use crate::harness::Sim;

/// A kernel around `body`, which finds its thread's number in %t, the address of 4 KB of shared
/// memory in %s, and that of the output in %out.
pub fn kernel(body: &str) -> String {
    format!(
        ".version 8.2\n.target sm_80\n.address_size 64
        .entry test(.param .u64 out) {{
            .reg .b32 %t, %s, %r<9>; .reg .b64 %out, %d<4>; .reg .pred %p<3>;
            .shared .align 16 .b8 tile[4096];
            mov.u32 %t, %tid.x; mov.u32 %s, tile; ld.param.u64 %out, [out];
            {body}
        }}"
    )
}

fn sim(body: &str, threads: usize) -> Sim {
    Sim::of_text("test.ptx", kernel(body))
        .flags(&format!("--grid 1 --block {threads}"))
        .in_and_output(&[0_u32; 1024])
}

fn counters(body: &str) -> Value {
    sim(body, 32).results::<u32>().1["counters"].take()
}

fn kinds(body: &str, threads: usize) -> Vec<String> {
    let json = sim(body, threads).run("--json").json();
    let findings = json["findings"].as_array().unwrap_or_else(|| panic!("{json}"));
    findings.iter().map(|finding| finding["kind"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn shared_loads_cost_what_their_phases_need() {
    let (word, pair, quad) = ("b32 %r1", "v2.b32 {%r1, %r2}", "v4.b32 {%r1, %r2, %r3, %r4}");
    let stride = |bytes| format!("mul.lo.u32 %r0, %t, {bytes};");
    // Lane t takes vector 8 * (t % 4) + t / 4. The warp covers 512 bytes evenly, four words in each
    // bank, but each quarter of it uses only 8 banks.
    let transposed = "and.b32 %r0, %t, 3; shr.u32 %r5, %t, 2; mad.lo.u32 %r0, %r0, 8, %r5;
                      shl.b32 %r0, %r0, 4;";
    for (offset, load, wavefronts, conflicts) in [
        (stride(4), word, 1, 0),
        (stride(0), word, 1, 0),
        (stride(8), word, 2, 1),
        (stride(128), word, 32, 31),
        (stride(12), word, 1, 0),
        (stride(1), "u8 %r1", 1, 0),
        (stride(8), pair, 2, 0),
        (stride(16), pair, 4, 2),
        (stride(16), quad, 4, 0),
        (transposed.to_owned(), quad, 16, 12),
    ] {
        let counts = counters(&format!("{offset} add.u32 %r0, %r0, %s; ld.shared.{load}, [%r0];"));
        assert_eq!(counts["shared_load_wavefronts"], wavefronts, "{offset} {load}");
        assert_eq!(counts["shared_load_conflicts"], conflicts, "{offset} {load}");
    }
}

#[test]
fn global_loads_cost_the_sectors_that_they_touch() {
    for (stride, start, sectors) in [(0, 0, 1), (4, 0, 4), (4, 4, 5), (8, 0, 8), (128, 0, 32)] {
        let body =
            format!("mad.wide.u32 %d0, %t, {stride}, %out; ld.global.b32 %r0, [%d0+{start}];");
        assert_eq!(counters(&body)["global_load_sectors"], sectors);
    }
}

#[test]
fn a_race_is_found_whichever_warp_runs_first() {
    for (writer, reader) in [(0, 40), (40, 0), (3, 4), (4, 3)] {
        let access = |barrier| {
            format!(
                "setp.eq.u32 %p0, %t, {writer}; setp.eq.u32 %p1, %t, {reader};
                 @%p0 st.shared.b32 [%s], 1; {barrier} @%p1 ld.shared.u8 %r0, [%s+3];"
            )
        };
        let one_warp = writer / 32 == reader / 32;
        assert_eq!(kinds(&access(""), 64), ["race"]);
        assert_eq!(kinds(&access("bar.warp.sync -1;"), 64).is_empty(), one_warp);
        assert!(kinds(&access("bar.sync 0;"), 64).is_empty());
    }
}

#[test]
fn a_broadcast_passes_on_what_its_lane_acquired_but_not_what_it_wrote() {
    let reading = |offset, from| {
        let body = format!(
            "setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p1, %t, 32; @%p0 st.shared.b32 [%s], 0; bar.sync 0;
             @%p1 st.shared.b32 [%s+4], 1; @%p1 st.release.cta.shared.b32 [%s], 1;
             setp.ge.u32 %p1, %t, 32; @%p1 exit; @!%p0 bra broadcast;
             poll: ld.acquire.cta.shared.b32 %r0, [%s]; setp.eq.u32 %p1, %r0, 0; @%p1 bra poll;
             st.shared.b32 [%s+8], 1;
             broadcast: shfl.sync.idx.b32 %r1, %t, {from}, 31, -1; ld.shared.b32 %r2, [%s+{offset}];"
        );
        kinds(&body, 64)
    };
    assert!(reading(4, 0).is_empty());
    assert_eq!(reading(4, 1), ["race"]);
    assert_eq!(reading(8, 0), ["race"]);
}

#[test]
fn only_writes_of_different_values_race() {
    assert!(kinds("st.shared.b32 [%s], 7; st.global.b32 [%out], 7;", 64).is_empty());
    assert_eq!(kinds("st.shared.b32 [%s], %t;", 64), ["race"]);
    assert_eq!(kinds("st.global.b32 [%out], %t;", 64), ["race"]);
    assert_eq!(sim("red.global.add.u32 [%out], %t;", 64).values::<u32>()[0], 63 * 64 / 2);
}

#[test]
fn a_barrier_does_not_wait_for_exited_threads() {
    assert!(kinds("setp.ge.u32 %p0, %t, 20; @%p0 exit; bar.sync 0;", 96).is_empty());
}

#[test]
fn poison_is_reported_only_where_it_matters() {
    let with = |using: &str| kinds(&format!("ld.shared.b32 %r0, [%s]; {using}"), 1);
    assert!(with("add.u32 %r1, %r0, 1; st.shared.b32 [%s+4], %r1;").is_empty());
    assert!(with("selp.b32 %r1, %r0, 5, 0; st.global.b32 [%out], %r1;").is_empty());
    for using in [
        "st.shared.b32 [%s+4], %r0; ld.shared.b32 %r1, [%s+4]; st.global.b32 [%out], %r1;",
        "add.u32 %r0, %r0, %s; ld.shared.b32 %r1, [%r0];",
        "setp.eq.u32 %p0, %r0, 0; @%p0 bra end; end:",
        "st.global.b32 [%out], %r8;",
    ] {
        assert_eq!(with(using), ["uninitialized"], "{using}");
    }
}

#[test]
fn a_copy_is_in_flight_until_its_own_group_is_waited_for() {
    let read = |offset, wait| {
        let copies = "cp.async.ca.shared.global [%s], [%out], 4; cp.async.commit_group;
                      cp.async.ca.shared.global [%s+4], [%out], 4; cp.async.commit_group;";
        kinds(&format!("{copies} {wait} ld.shared.b32 %r0, [%s+{offset}];"), 1)
    };
    assert_eq!(read(0, "bar.sync 0;"), ["race"]);
    assert!(read(0, "cp.async.wait_group 1;").is_empty());
    assert_eq!(read(4, "cp.async.wait_group 1;"), ["race"]);
    assert!(read(4, "cp.async.wait_all;").is_empty());
}

#[test]
fn an_infinite_loop_is_distinguished_from_a_long_one() {
    let counting = |step: &str| {
        let body = format!(
            "mov.u32 %r0, 0; mov.u32 %r1, 0; again: add.u32 %r1, %r1, 1; {step}
            setp.lt.u32 %p0, %r0, 99999; @%p0 bra again;"
        );
        sim(&body, 40)
    };
    counting("add.u32 %r0, %r0, 1;").run("").exits(0);
    counting("atom.global.add.u32 %r0, [%out], 1;").run("").exits(0);
    counting("add.u32 %r0, %r0, 1;").run("--max-steps 9999").exits(1).says("after 9999 warp");
    counting("add.u32 %r0, %r0, %t;").run("").exits(1).says("this loop never ends");
    counting("xor.b32 %r0, %r0, 1;").run("").exits(1).says("this loop never ends");
    // These loops repeat by falling through to their first instruction, not by a branch.
    for last in ["bar.sync 0;", "bar.warp.sync -1;", "setp.eq.u32 %p0, %t, 0; @%p0 exit;"] {
        sim(&format!("bra top; tail: {last} top: bra tail;"), 64)
            .run("")
            .exits(1)
            .says("never ends");
    }
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    // Every block adds to the same word with no atomic.
    let racy = kernel(
        "mov.u32 %r1, %ctaid.x; ld.global.b32 %r0, [%out]; add.u32 %r0, %r0, %r1; st.global.b32 [%out], %r0;",
    );
    let [one, many] = ["1", "7"].map(|threads| {
        let mut sim = Sim::of_text("racy.ptx", &racy).in_and_output(&[0_u32]);
        sim.command.env("RAYON_NUM_THREADS", threads);
        let json = sim.run("--grid 300 --block 1 --json").exits(1).json();
        (json, std::fs::read(sim.folder.path().join("out.npy")).unwrap())
    });
    assert_eq!(one, many);
}

#[test]
fn launches_that_a_card_refuses_are_findings() {
    for (launch, why) in [
        ("--grid 0 --block 1", "the grid is (0, 1, 1)"),
        ("--grid 1x65536 --block 1", "the grid is (1, 65536, 1)"),
        ("--grid 1 --block 33x32", "1056 threads"),
        ("--grid 1 --block 1x1x65", "the block is (1, 1, 65)"),
        ("--grid 1 --block 1 --shared 230000", "over the H100's 232448"),
        ("--grid 1 --block 1 --shared 100000 --gpu l4", "over the L4's 101376"),
        ("--grid 1 --block 1 --gpu t4", "the PTX is for sm_80"),
    ] {
        let mut sim = Sim::of_text("test.ptx", kernel("")).flags("--arg u64:0");
        sim.run(launch).exits(1).says("error[launch]").says(why);
    }
}

#[test]
fn absurd_sizes_are_refused() {
    let long_loop =
        "mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 9999; @%p0 bra again;";
    let doubling: String =
        (1..40).map(|n| format!(".func f{n}() {{ call f{0}; call f{0}; }}\n", n - 1)).collect();
    let small = "--grid 1 --block 1 --arg u64:0";
    for (ptx, flags, why) in [
        (kernel(""), "--grid 2147483647x65535x65535 --block 1024 --arg u64:0", "threads"),
        (kernel(long_loop), "--grid 30000000 --block 1 --arg u64:0", "warp instructions"),
        (
            kernel(""),
            "--grid 1 --block 1 --arg out:c.npy:f64:99999999999x99999999999",
            "global memory",
        ),
        (kernel(".local .b8 big[4000000000];"), small, "bytes in one variable"),
        (kernel(".local .b8 big[400000000];"), small, "local memory"),
        (kernel(&"{".repeat(100_000)), small, "levels of nesting"),
        (kernel(&format!("mov.b32 %r0, {}", "[".repeat(100_000))), small, "levels of nesting"),
        (kernel("call f39;") + ".func f0() {}" + &doubling, small, "once calls are inlined"),
        (kernel(&" ".repeat(17 << 20)), small, "the limit is 16777216"),
    ] {
        Sim::of_text("test.ptx", ptx).run(flags).exits(2).says(why).says("limit");
    }
}

#[test]
fn an_unknown_instruction_is_refused_by_name_and_line() {
    sim("add.u32.sideways %r0, %t, 1;", 1).run("").exits(2).says("`add.u32.sideways` (line 8");
}
