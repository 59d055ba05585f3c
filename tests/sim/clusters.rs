//! Clusters and `setmaxnreg`, on PTX small enough to check by eye.

use crate::harness::{Mistake, Sim};

/// A kernel around `body`, for clusters of two. %t is the thread's number and %first is true in
/// thread 0. %s and %bar are the addresses of a tile and an mbarrier, and %peer_s and %peer_bar are
/// the other block's. %out points at this thread's word of the output.
fn kernel(body: &str) -> String {
    format!(
        ".version 8.2\n.target sm_90a\n.address_size 64
        .entry test(.param .u64 out) .explicitcluster .reqnctapercluster 2, 1, 1 {{
            .reg .b32 %t, %s, %bar, %rank, %peer, %peer_s, %peer_bar, %r<9>;
            .reg .b64 %out, %d<4>; .reg .pred %first, %p<3>;
            .shared .align 16 .b8 tile[4096]; .shared .align 8 .b64 barrier;
            mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0; mov.u32 %s, tile; mov.u32 %bar, barrier;
            mov.u32 %rank, %cluster_ctarank; xor.b32 %peer, %rank, 1;
            mapa.shared::cluster.u32 %peer_s, %s, %peer; mapa.shared::cluster.u32 %peer_bar, %bar, %peer;
            mad.lo.u32 %r0, %ctaid.y, %nctaid.x, %ctaid.x; mad.lo.u32 %r0, %r0, %ntid.x, %t;
            ld.param.u64 %out, [out]; mad.wide.u32 %out, %r0, 4, %out;
            {body}
        }}"
    )
}

fn launch(ptx: &str, grid: &str, threads: usize, words: usize) -> Sim {
    Sim::of_text("test.ptx", ptx)
        .flags(&format!("--grid {grid} --block {threads}"))
        .in_and_output(&vec![0_u32; words])
}

fn one_cluster(ptx: &str) -> Sim {
    launch(ptx, "2", 40, 80)
}

const FIRST_SYNC: &str = "barrier.cluster.arrive; barrier.cluster.wait;";
const LAST_SYNC: &str =
    "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.acquire.aligned;";

/// Each thread writes its number in the grid to its block's tile, and reads its peer's.
fn exchange() -> String {
    kernel(&format!(
        "mad.lo.u32 %r1, %t, 4, %s; mad.lo.u32 %r2, %t, 4, %peer_s;
        st.shared.u32 [%r1], %r0;
        {FIRST_SYNC}
        ld.shared::cluster.u32 %r3, [%r2];
        st.global.u32 [%out], %r3;
        {LAST_SYNC}"
    ))
}

#[test]
fn blocks_read_each_others_shared_memory() {
    let through_generic_address = exchange().replace(
        "ld.shared::cluster.u32 %r3, [%r2];",
        "cvt.u64.u32 %d0, %r1; cvta.shared.u64 %d0, %d0; mapa.u64 %d0, %d0, %peer; ld.u32 %r3, [%d0];",
    );
    for ptx in [exchange(), through_generic_address] {
        // A block of 40 has a partial warp, and two of 1024 have more warps than any one block.
        for threads in [40, 1024] {
            let expected: Vec<_> =
                (0..4 * threads).map(|at| ((at / threads) ^ 1) * threads + at % threads).collect();
            assert_eq!(
                launch(&ptx, "4", threads as usize, expected.len()).values::<u32>(),
                expected
            );
        }
    }
}

#[test]
fn special_registers_place_a_block_in_its_cluster() {
    // Block (3, 5) of a grid of 4 x 6, in clusters of 2 x 3.
    for (read, expected) in [
        ("mov.u32 %r1, %clusterid.x;", 1),
        ("mov.u32 %r1, %nclusterid.y;", 2),
        ("mov.u32 %r1, %cluster_ctaid.y;", 2),
        ("mov.u32 %r1, %cluster_nctaid.y;", 3),
        ("mov.u32 %r1, %cluster_ctarank;", 5),
        ("mov.u32 %r1, %cluster_nctarank;", 6),
        ("getctarank.shared::cluster.u32 %r1, %peer_s;", 4),
        (
            "cvt.u64.u32 %d0, %s; cvta.shared.u64 %d0, %d0; isspacep.shared %p0, %d0; selp.u32 %r1, 7, 8, %p0;",
            7,
        ),
        (
            "cvt.u64.u32 %d0, %peer_s; cvta.shared.u64 %d0, %d0; isspacep.shared %p0, %d0; selp.u32 %r1, 7, 8, %p0;",
            8,
        ),
    ] {
        let ptx =
            kernel(&format!("{read} st.global.u32 [%out], %r1;")).replace("2, 1, 1", "2, 3, 1");
        assert_eq!(launch(&ptx, "4x6", 1, 24).values::<u32>()[23], expected, "{read}");
    }
}

#[test]
fn atomics_from_both_blocks_update_one_word() {
    let ptx = kernel(&format!(
        "@%first st.shared.u32 [%s], 0; {FIRST_SYNC}
        mapa.shared::cluster.u32 %r1, %s, 1; atom.shared::cluster.add.u32 %r2, [%r1], 1; {FIRST_SYNC}
        ld.shared.u32 %r2, [%s]; st.global.u32 [%out], %r2;"
    ));
    assert_eq!(one_cluster(&ptx).values::<u32>(), [[0; 40], [80; 40]].concat());
}

#[test]
fn each_mistake_with_a_peers_memory_is_named() {
    for mistake in [
        Mistake {
            old: FIRST_SYNC,
            new: "bar.sync 0;",
            kind: "race",
            on: "ld.shared::cluster",
            says: "may not have started",
        },
        Mistake {
            old: "barrier.cluster.arrive;",
            new: "barrier.cluster.arrive.relaxed;",
            kind: "race",
            on: "ld.shared::cluster",
            says: "no synchronisation between them",
        },
        Mistake {
            old: LAST_SYNC,
            new: "",
            kind: "race",
            on: "ld.shared::cluster",
            says: "may already have exited",
        },
        Mistake {
            old: "barrier.cluster.wait.acquire.aligned;",
            new: "",
            kind: "race",
            on: "ld.shared::cluster",
            says: "may already have exited",
        },
        Mistake {
            old: "barrier.cluster.arrive;",
            new: "",
            kind: "barrier",
            on: "barrier.cluster.wait",
            says: "without having arrived",
        },
        Mistake {
            old: "barrier.cluster.wait;",
            new: "barrier.cluster.arrive;",
            kind: "barrier",
            on: "barrier.cluster.arrive",
            says: "again",
        },
        Mistake {
            old: "barrier.cluster.arrive;",
            new: "@%first bar.sync 1, 64; barrier.cluster.arrive;",
            kind: "barrier",
            on: "barrier.cluster",
            says: "deadlock",
        },
        Mistake {
            old: "ld.shared::cluster",
            new: "ld.shared",
            kind: "out-of-bounds",
            on: "ld.shared",
            says: "only its own block's",
        },
        Mistake {
            old: "%rank, 1;",
            new: "%rank, 2;",
            kind: "out-of-bounds",
            on: "ld.shared::cluster",
            says: "the cluster size is 2",
        },
        Mistake {
            old: "[%r2]",
            new: "[%r2+4096]",
            kind: "out-of-bounds",
            on: "ld.shared::cluster",
            says: "in the block of rank",
        },
    ] {
        mistake.is_found(&exchange(), one_cluster);
    }
}

/// Thread 0 of the block of rank `sender` sends a word to its peer through an mbarrier, set up as
/// CUTLASS does. The receiver's wait is all that keeps it from exiting too soon.
fn signal(sender: usize) -> String {
    kernel(&format!(
        "@%first mbarrier.init.shared.b64 [%bar], 1;
        fence.mbarrier_init.release.cluster;
        barrier.cluster.arrive.relaxed; barrier.cluster.wait;
        setp.ne.u32 %p0, %rank, {sender}; @%p0 bra RECEIVE;
        @%first st.shared::cluster.u32 [%peer_s], 42;
        @%first mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%peer_bar];
        ret;
        RECEIVE: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p1, [%bar], 0; @!%p1 bra RECEIVE;
        ld.shared.u32 %r1, [%s]; st.global.u32 [%out], %r1;"
    ))
}

#[test]
fn remote_arrivals_give_the_same_findings_whichever_block_runs_first() {
    for sender in 0..2 {
        let ptx = signal(sender);
        assert_eq!(one_cluster(&ptx).values::<u32>()[40 * (1 - sender)..][..40], [42; 40]);
        for mistake in [
            Mistake {
                old: "barrier.cluster.arrive.relaxed; barrier.cluster.wait;",
                new: "bar.sync 0;",
                kind: "race",
                on: "st.shared::cluster",
                says: "may not have started",
            },
            Mistake {
                old: "@%p0 bra RECEIVE;",
                new: "@%p0 ret;",
                kind: "race",
                on: "mbarrier.arrive",
                says: "may already have exited",
            },
            Mistake {
                old: "try_wait.parity.acquire.cluster.shared.b64 %p1, [%bar], 0;",
                new: "test_wait.acquire.cluster.shared.b64 %p1, [%bar], 1; ret;",
                kind: "race",
                on: "mbarrier.arrive",
                says: "may already have exited",
            },
            Mistake {
                old: "shared.b64 %p1, [%bar]",
                new: "shared::cluster.b64 %p1, [%peer_bar]",
                kind: "barrier",
                on: "try_wait",
                says: "another block's mbarrier",
            },
        ] {
            mistake.is_found(&ptx, one_cluster);
        }

        let unfenced = Mistake {
            old: "fence.mbarrier_init.release.cluster;",
            new: "bar.sync 0;",
            kind: "race",
            on: "mbarrier.arrive",
            says: "after its mbarrier.init",
        };
        unfenced.is_found(&ptx, one_cluster);
    }
}

#[test]
fn a_launch_must_be_made_of_whole_clusters() {
    for (size, grid, why) in [
        (".reqnctapercluster 2, 1, 1", "3", "not a multiple of the cluster"),
        (".reqnctapercluster 3, 3, 1", "3x3", "from 1 to 8 blocks"),
        (".reqnctapercluster 0", "2", "from 1 to 8 blocks"),
        (".maxclusterrank 2", "2", "has no __cluster_dims__"),
    ] {
        let ptx = kernel("").replace(".reqnctapercluster 2, 1, 1", size);
        launch(&ptx, grid, 32, 1).run("").exits(1).says("error[launch]").says(why);
    }
    launch(&kernel("").replace("2, 1, 1", "8"), "8", 1024, 1)
        .run("")
        .exits(2)
        .says("threads in a cluster");
}

#[test]
fn setmaxnreg_redistributes_the_registers_of_the_launch() {
    // Three warpgroups start with 168 each, and the consumers come first, so they must wait.
    let ptx = kernel(
        "setp.lt.u32 %p0, %t, 256;
        @%p0 setmaxnreg.inc.sync.aligned.u32 232;
        @!%p0 setmaxnreg.dec.sync.aligned.u32 40;",
    );
    let sim = |ptx: &str| launch(ptx, "2", 384, 1);
    sim(&ptx).run("").exits(0);
    for (old, new) in [("232", "240"), (".explicitcluster", ".maxntid 384 .minnctapersm 2")] {
        Mistake { old, new, kind: "barrier", on: "setmaxnreg.inc", says: "registers" }
            .is_found(&ptx, sim);
    }
    sim(&ptx.replace("232", "230")).run("").exits(2).says("a multiple of 8");
}

#[test]
fn clocks_advance_and_repeat_from_run_to_run() {
    for clock in ["%clock64", "%globaltimer"] {
        let ptx = kernel(&format!(
            "mov.u64 %d0, {clock};
            SPIN: mov.u64 %d1, {clock}; sub.u64 %d1, %d1, %d0; setp.lt.u64 %p0, %d1, 1000; @%p0 bra SPIN;
            mov.u32 %r1, %clock; st.global.u32 [%out], %r1;"
        ));
        let times = one_cluster(&ptx).values::<u32>();
        assert!(times.iter().all(|&time| time > 1000));
        assert_eq!(times, one_cluster(&ptx).values::<u32>());
    }
}
