//! Multicast, TMA stores and copies that an mbarrier tracks, on PTX small enough to check by eye.

use crate::harness::{Mistake, Sim};

const ROWS: usize = 12;
const COLS: usize = 24;

/// A kernel around `body`, for one warp. %t is the lane and %first is true in lane 0. %s and %bar
/// are the addresses of a tile and an mbarrier, and %mine is that of the lane's own 16 bytes of the
/// tile. %in and %out are those of the two tensor maps.
fn kernel(directives: &str, body: &str) -> String {
    format!(
        ".version 8.2\n.target sm_90a\n.address_size 64
        .entry test(.param .align 64 .b8 in[128], .param .align 64 .b8 out[128]) {directives} {{
            .reg .b32 %t, %s, %bar, %mine, %r<9>; .reg .b64 %in, %out, %d<4>; .reg .pred %first, %p<3>;
            .shared .align 1024 .b8 tile[1024]; .shared .align 8 .b64 barrier;
            mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0; mov.u32 %s, tile; mov.u32 %bar, barrier;
            mad.lo.u32 %mine, %t, 16, %s;
            cvta.param.u64 %in, in; cvta.param.u64 %out, out;
            {body}
        }}"
    )
}

/// The same kernel, with parameters that are pointers.
fn taking_pointers(ptx: &str) -> String {
    ["in", "out"].iter().fold(ptx.to_owned(), |ptx, name| {
        ptx.replace(&format!(".align 64 .b8 {name}[128]"), &format!(".u64 {name}")).replace(
            &format!("cvta.param.u64 %{name}, {name}"),
            &format!("ld.param.u64 %{name}, [{name}]"),
        )
    })
}

fn matrix() -> Vec<f32> {
    (1..=ROWS * COLS).map(|number| number as f32).collect()
}

fn copy(ptx: &str, grid: &str, boxes: &str) -> Sim {
    Sim::of_text("test.ptx", ptx)
        .flags(&format!("--grid {grid} --block 32"))
        .tensor_map(&matrix(), COLS, boxes)
        .flags(&format!("--arg map:out:out.npy:f32:{ROWS}x{COLS}:{boxes}"))
}

const LOAD: &str = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes";
const STORE: &str = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group";
const COMMIT: &str = "cp.async.bulk.commit_group;";
const WAIT_FOR_READS: &str = "cp.async.bulk.wait_group.read 0;";
const WAIT_FOR_LOAD: &str =
    "LOADING: mbarrier.try_wait.parity.shared.b64 %p0, [%bar], 0; @!%p0 bra LOADING;";

/// Each block doubles two boxes of 8 x 16, one below the other, in one tile.
fn doubling() -> String {
    kernel(
        "",
        &format!(
            "@%first mbarrier.init.shared.b64 [%bar], 1; bar.sync 0;
        mul.lo.u32 %r0, %ctaid.x, 16;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 1024;
        @%first {LOAD} [%s], [%in, {{%r0, 0}}], [%bar];
        @%first {LOAD} [%s+512], [%in, {{%r0, 8}}], [%bar];
        {WAIT_FOR_LOAD}
        mov.u32 %r5, 0; mov.u32 %r6, %mine;
        NEXT: ld.shared.v4.f32 {{%r1, %r2, %r3, %r4}}, [%r6];
        add.f32 %r1, %r1, %r1; add.f32 %r2, %r2, %r2; add.f32 %r3, %r3, %r3; add.f32 %r4, %r4, %r4;
        @%first cp.async.bulk.wait_group 0; bar.warp.sync -1;
        st.shared.v4.f32 [%mine], {{%r1, %r2, %r3, %r4}};
        fence.proxy.async; bar.warp.sync 0xffffffff;
        @%first {STORE} [%out, {{%r0, %r5}}], [%s];
        @%first {COMMIT}
        add.u32 %r5, %r5, 8; add.u32 %r6, %r6, 512; setp.lt.u32 %p1, %r5, 16; @%p1 bra NEXT;
        {WAIT_FOR_READS}"
        ),
    )
}

#[test]
fn stores_undo_the_swizzle_and_stop_at_the_edges() {
    let doubled: Vec<_> = matrix().iter().map(|value| 2.0 * value).collect();
    for boxes in ["8x16:0", "8x16:64"] {
        // The third block's boxes lie wholly outside the matrix.
        let (out, json) = copy(&doubling(), "3", boxes).results::<f32>();
        assert_eq!(out, doubled);
        assert_eq!(json["counters"]["global_store_requests"], 6);
        assert_eq!(json["counters"]["global_store_sectors"], ROWS * COLS * 4 / 32);
    }
}

#[test]
fn maps_can_be_passed_by_pointer() {
    let by_value = copy(&doubling(), "2", "8x16:64");
    let input = by_value.folder.path().join("in1.npy");
    let by_pointer = Sim::of_text("test.ptx", taking_pointers(&doubling()))
        .file("in.npy", std::fs::read(input).unwrap())
        .flags("--grid 2 --block 32 --arg mapptr:in.npy:8x16:64 --arg mapptr:inout:in.npy:out.npy:8x16:64");
    assert_eq!(by_pointer.values::<f32>(), by_value.values::<f32>());
}

#[test]
fn a_map_can_view_its_array_in_another_shape_and_with_other_strides() {
    let ptx = kernel(
        "",
        &format!(
            "@%first mbarrier.init.shared.b64 [%bar], 1; bar.sync 0;
            @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 768;
            @%first {} [%s], [%in, {{0, 0, 0}}], [%bar];
            {WAIT_FOR_LOAD}
            @%first {} [%out, {{0}}], [%s];
            @%first {COMMIT} {WAIT_FOR_READS}",
            LOAD.replace("2d", "3d"),
            STORE.replace("2d", "1d"),
        ),
    );
    let through = |view: &str| {
        Sim::of_text("test.ptx", &ptx)
            .flags("--grid 1 --block 32")
            .tensor_map(&matrix(), COLS, view)
            .flags("--arg map:out:out.npy:f32:192:192:0")
            .values::<f32>()
    };
    assert_eq!(through("2x12x8:0:shape=3x12x8"), matrix()[..192]);

    // Strips of 8 columns, one after another.
    let strip = |first| matrix().chunks(COLS).flat_map(|row| row[first..][..8].to_vec()).collect();
    let strips: [Vec<_>; 2] = [0, 8].map(strip);
    assert_eq!(through("2x12x8:0:shape=3x12x8:strides=32x96"), strips.concat());
}

#[test]
fn each_mistake_with_a_store_is_named() {
    for mistake in [
        Mistake {
            old: "fence.proxy.async;",
            new: "",
            kind: "race",
            on: "bulk_group",
            says: "there is no proxy fence",
        },
        Mistake {
            old: "bar.warp.sync 0xffffffff;",
            new: "",
            kind: "race",
            on: "bulk_group",
            says: "another thread accesses it",
        },
        Mistake {
            old: COMMIT,
            new: "mov.u32 %r8, 0;",
            kind: "race",
            on: "st.shared",
            says: "a TMA store may still be reading it",
        },
        Mistake {
            old: "wait_group 0;",
            new: "wait_group 1;",
            kind: "race",
            on: "st.shared",
            says: "a TMA store may still be reading it",
        },
        Mistake {
            old: "bar.warp.sync -1;",
            new: "",
            kind: "race",
            on: "st.shared",
            says: "a TMA store may still be reading it",
        },
        Mistake {
            old: WAIT_FOR_READS,
            new: "",
            kind: "race",
            on: "bulk_group",
            says: "the block may exit",
        },
        Mistake {
            old: "{%r0, %r5}",
            new: "{0, %r5}",
            kind: "race",
            on: "bulk_group",
            says: "another block accesses it",
        },
        Mistake {
            old: "{%r0, %r5}",
            new: "{%r0, -1}",
            kind: "out-of-bounds",
            on: "bulk_group",
            says: "negative coordinate",
        },
        Mistake {
            old: "%r5}], [%s]",
            new: "%r5}], [%s+640]",
            kind: "out-of-bounds",
            on: "bulk_group",
            says: "reads 512 bytes",
        },
        Mistake {
            old: "%r5}], [%s]",
            new: "%r5}], [%s+16]",
            kind: "misaligned",
            on: "bulk_group",
            says: "from byte 16",
        },
        Mistake {
            old: "2d.global.shared::cta.bulk_group [%out, {",
            new: "3d.global.shared::cta.bulk_group [%out, {0, ",
            kind: "launch",
            on: "bulk_group",
            says: "3 dimensions",
        },
    ] {
        mistake.is_found(&doubling(), |ptx| copy(ptx, "2", "8x16:64"));
    }
}

#[test]
fn waiting_for_a_stores_reads_does_not_end_its_writes() {
    let twice = doubling().replace("{%r0, %r5}", "{%r0, 0}");
    let sim = |ptx: &str| copy(ptx, "2", "8x16:64");
    sim(&twice).run("").exits(0);
    Mistake {
        old: "wait_group 0;",
        new: "wait_group.read 0;",
        kind: "race",
        on: "bulk_group",
        says: "a TMA store to it may still be in flight",
    }
    .is_found(&twice, sim);
}

/// Each block of a pair multicasts 6 rows, then stores the 6 that its peer sent. The first block's
/// bytes reach the second's mbarrier before that expects them.
fn multicast() -> String {
    kernel(".reqnctapercluster 2", &format!(
        "@%first mbarrier.init.shared.b64 [%bar], 1;
        barrier.cluster.arrive; barrier.cluster.wait;
        @!%first ret;
        mov.u32 %r0, %cluster_ctarank; mul.lo.u32 %r1, %r0, 6; mad.lo.u32 %r2, %r0, 640, %s;
        xor.b32 %r3, %r0, 1; mul.lo.u32 %r4, %r3, 6; mad.lo.u32 %r5, %r3, 640, %s;
        mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 1152; prefetch.tensormap [%in];
        {LOAD}.multicast::cluster.L2::cache_hint [%r2], [%in, {{0, %r1}}], [%bar], 3, 0x1000000000000000;
        {WAIT_FOR_LOAD}
        {STORE} [%out, {{0, %r4}}], [%r5];
        {COMMIT} {WAIT_FOR_READS}"
    ))
    .replace("tile[1024]", "tile[1280]")
}

#[test]
fn a_multicast_reaches_both_blocks_and_is_read_once() {
    let (out, json) = copy(&multicast(), "2", "6x24:0").results::<f32>();
    assert_eq!(out, matrix());
    assert_eq!(json["counters"]["global_load_sectors"], ROWS * COLS * 4 / 32);
}

#[test]
fn each_mistake_with_a_multicast_is_named() {
    for mistake in [
        Mistake {
            old: "barrier.cluster.arrive; barrier.cluster.wait;",
            new: "bar.sync 0;",
            kind: "race",
            on: "multicast",
            says: "may not have started",
        },
        Mistake {
            old: WAIT_FOR_LOAD,
            new: "ret;",
            kind: "race",
            on: "multicast",
            says: "may already have exited",
        },
        Mistake {
            old: WAIT_FOR_LOAD,
            new: "barrier.cluster.arrive; barrier.cluster.wait;",
            kind: "race",
            on: "bulk_group",
            says: "a TMA load to it may still be in flight",
        },
        Mistake {
            old: "prefetch.tensormap [%in];",
            new: "ld.shared.u32 %r8, [%r5];",
            kind: "race",
            on: "ld.shared",
            says: "a TMA load to it may still be in flight",
        },
        Mistake {
            old: "[%bar], 3,",
            new: "[%bar], 1,",
            kind: "barrier",
            on: "try_wait",
            says: "never completes",
        },
        Mistake {
            old: "[%bar], 3,",
            new: "[%bar], 7,",
            kind: "out-of-bounds",
            on: "multicast",
            says: "rank 2",
        },
    ] {
        mistake.is_found(&multicast(), |ptx| copy(ptx, "2", "6x24:0"));
    }
}

fn copy_bytes(ptx: &str) -> Sim {
    Sim::of_text("test.ptx", ptx)
        .flags("--grid 1 --block 32")
        .input(&matrix()[..128])
        .output("f32", 128)
}

#[test]
fn bulk_copies_need_no_map() {
    let ptx = taking_pointers(&kernel("", &format!(
        "@!%first ret; mbarrier.init.shared.b64 [%bar], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 512;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%in], 512, [%bar];
        {WAIT_FOR_LOAD}
        cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 512;
        {COMMIT} {WAIT_FOR_READS}"
    )));
    assert_eq!(copy_bytes(&ptx).values::<f32>(), matrix()[..128]);
    Mistake {
        old: "[%s], 512",
        new: "[%s], 504",
        kind: "misaligned",
        on: "bulk_group",
        says: "504 bytes",
    }
    .is_found(&ptx, copy_bytes);
}

#[test]
fn an_mbarrier_can_track_cp_async() {
    let counted = "cp.async.mbarrier.arrive.noinc.shared.b64 [%bar];";
    let extra = "cp.async.mbarrier.arrive.shared.b64 [%bar];";
    let plain = "mbarrier.arrive.shared.b64 _, [%bar];";
    // Each lane copies 16 bytes in, and its neighbour's out.
    let ptx = taking_pointers(&kernel(
        "",
        &format!(
            "@%first mbarrier.init.shared.b64 [%bar], 32; bar.sync 0;
        mad.wide.u32 %d0, %t, 16, %in; cp.async.cg.shared.global [%mine], [%d0], 16;
        {counted}
        {WAIT_FOR_LOAD}
        xor.b32 %r0, %t, 1; mad.lo.u32 %r5, %r0, 16, %s; mad.wide.u32 %d1, %r0, 16, %out;
        ld.shared.v4.f32 {{%r1, %r2, %r3, %r4}}, [%r5];
        st.global.v4.f32 [%d1], {{%r1, %r2, %r3, %r4}};"
        ),
    ));
    for correct in [
        ptx.clone(),
        ptx.replace(counted, &format!("{extra} {plain}")),
        ptx.replace(WAIT_FOR_LOAD, "cp.async.wait_all; bar.sync 0;"),
    ] {
        assert_eq!(copy_bytes(&correct).values::<f32>(), matrix()[..128]);
    }
    for mistake in [
        Mistake { old: counted, new: plain, kind: "race", on: "ld.shared", says: "in flight" },
        Mistake {
            old: WAIT_FOR_LOAD,
            new: "bar.sync 0;",
            kind: "race",
            on: "ld.shared",
            says: "in flight",
        },
        Mistake {
            old: counted,
            new: extra,
            kind: "barrier",
            on: "try_wait",
            says: "never completes",
        },
    ] {
        mistake.is_found(&ptx, copy_bytes);
    }
}
