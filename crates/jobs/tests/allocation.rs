//! What can go wrong when `mpiexec` starts its agents through `srun`.

use candor_jobs::Bed;

/// Runs `script` in an allocation of two of three nodes. It must print each of `expected`.
#[track_caller]
fn prints(script: &str, expected: &[&str]) {
    let Some(bed) = Bed::new("slurm", 3, "/usr/sbin/slurmd") else { return };
    let outcome = bed.run(&format!("cat >job <<'EOF'\n{script}\nEOF\nsalloc -Q -N 2 bash job 2>&1"), &[]);
    for text in expected {
        assert!(outcome.stdout.contains(text), "it should print `{text}`: {outcome}");
    }
}

#[test]
fn a_refused_step_and_a_lost_agent_are_named() {
    let script = "mpiexec -launcher slurm -hosts node3 true
                  mpiexec sh -c '[ $PMI_RANK = 1 ] && kill -KILL $PPID; exec sleep 1000'; echo status $?";
    let refused = "candor: cannot start on node3: srun exited with status 1\n  > srun: ";
    prints(script, &[refused, "candor: lost node2: its agent has gone", "status 1\n"]);
}

#[test]
fn a_caller_without_the_key_is_told_nothing_and_harms_nothing() {
    // Before the real srun starts, one caller stays silent, and another claims to be node1.
    let script = r#"cat >wrapper <<'END'
#!/bin/bash
until exec 3<>/dev/tcp/head/20000; do sleep 0.02; done 2>/dev/null
exec 4<>/dev/tcp/head/20000
{ printf '%032dnode1' 0; head -c 251 /dev/zero; } >&4
wc -c <&4 >told
exec srun "$@"
END
        chmod +x wrapper
        echo input | CANDOR_TCP_PORTS=20000:20000 mpiexec -launcher slurm -launcher-exec ./wrapper -l cat
        echo status $? told $(cat told)"#;
    prints(script, &["[0] input\n", "status 0 told 0\n"]);
}
