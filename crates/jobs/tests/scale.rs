//! What a rank costs grows at most with the logarithm of its job's size.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use candor_jobs::Program;

/// The largest figure of this name that a rank of `footprint.c` printed.
fn most(name: &str, output: &str) -> usize {
    let words: Vec<_> = output.split_whitespace().collect();
    let figures = words.windows(2).filter(|pair| pair[0] == name).map(|pair| pair[1].parse().unwrap());
    figures.max().unwrap_or_else(|| panic!("no rank printed its {name}: {output}"))
}

/// Starts rank 0 of a job that has `hosts` other hosts of 100 ranks, which exist only in what its launcher says.
///
/// Gives the rank's output, and how many requests it made.
fn start_among(hosts: usize, program: &Program) -> (String, usize) {
    let (mut socket, theirs) = UnixStream::pair().unwrap();
    let rank = Command::new("timeout")
        .args(["120".as_ref(), program.path(), "start".as_ref()])
        .envs([("PMI_FD", "0"), ("PMI_RANK", "0"), ("PMI_SIZE", &(1 + 100 * hosts).to_string())])
        .env_remove("LD_LIBRARY_PATH")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut requests = 0;
    for request in BufReader::new(socket.try_clone().unwrap()).lines().map(Result::unwrap) {
        let reply = match request.split(' ').next().unwrap() {
            "cmd=init" => "response_to_init rc=0 pmi_version=1 pmi_subversion=1",
            "cmd=get_my_kvsname" => &format!("my_kvsname rc=0 kvsname=candor-{:x}-0", std::process::id()),
            "cmd=get" if request.contains("mapping") => {
                &format!("get_result rc=0 value=(vector,(0,1,1),(1,{hosts},100))")
            }
            "cmd=get" if request.contains("candor-job") => &format!("get_result rc=0 value=x{:080}", 0),
            "cmd=put" => "put_result rc=0",
            "cmd=barrier_in" => "barrier_out rc=0",
            _ => panic!("the rank asked {request}"),
        };
        writeln!(socket, "cmd={reply}").unwrap();
        requests += 1;
    }
    (String::from_utf8(rank.wait_with_output().unwrap().stdout).unwrap(), requests)
}

#[test]
fn a_rank_starts_among_a_hundred_thousand_as_it_does_among_a_hundred() {
    let Some(program) = Program::compile("footprint.c") else { return };
    let [(few, asked_of_few), (many, asked_of_many)] = [1, 1000].map(|hosts| start_among(hosts, &program));
    assert_eq!(asked_of_many, asked_of_few);
    // Another thread may have a file open for a moment.
    assert!(most("descriptors", &many) <= most("descriptors", &few) + 1, "{few}{many}");
    // The allocator counts the small blocks that it keeps for reuse. One byte for each rank would be more than this.
    assert!(most("heap", &many) < most("heap", &few) + 50_000, "{few}{many}");
}

#[test]
fn real_ranks_hold_little_more_in_a_larger_job() {
    let Some(program) = Program::compile("footprint.c") else { return };
    // Over TCP a rank gains a few peers each time that the job doubles.
    for (transport, ranks, each_doubling) in [("shm", 128_usize, 0), ("tcp", 64, 4)] {
        let setting = format!("CANDOR_TRANSPORT={transport}");
        let [few, many] = [4, ranks].map(|ranks| program.on(ranks).settings(&setting).succeeds().stdout);
        let doublings = (ranks / 4).ilog2() as usize;
        // Another thread may have a file open for a moment.
        let descriptors = most("descriptors", &few) + 3 + each_doubling * doublings;
        assert!(most("descriptors", &many) <= descriptors, "over {transport}:\n{few}{many}");
        assert!(most("heap", &many) <= most("heap", &few) * doublings, "over {transport}:\n{few}{many}");
    }
}
