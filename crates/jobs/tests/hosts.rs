//! The launcher across hosts, over real ssh.

use candor_jobs::Bed;

#[test]
fn the_bed_s_nodes_reach_each_other() {
    let Some(bed) = Bed::hosts(2) else { return };
    let outcome = bed.run("rsh node1 ssh node2 hostname", &[]);
    assert_eq!(outcome.stdout, "node2\n", "{outcome}");
}
