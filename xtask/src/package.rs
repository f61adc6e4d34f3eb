//! `cargo xtask package [KINDS]`: a tarball, a .deb and a wheel, all from one installed prefix.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::fs::Mode;

use crate::{install, root};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Packs a prefix into a folder, and gives the package's name.
type Packer = fn(&Path, &Path) -> Result<String>;

const KINDS: [(&str, Packer); 3] = [("tar", tarball), ("deb", deb), ("wheel", wheel)];

/// The commands that no MPI of Debian's has. `packaging/debian/postinst` offers the rest as alternatives.
const UNSHARED_COMMANDS: [&str; 3] = ["candor", "mpirun_rsh", "mpiname"];

pub fn main(words: &[OsString]) -> Result<()> {
    let is_kind = |word: &OsString| KINDS.iter().any(|(kind, _)| kind == word);
    ensure!(words.iter().all(is_kind), "usage: cargo xtask package [tar] [deb] [wheel]");
    // Every user must be able to read what a package installs.
    rustix::process::umask(Mode::WGRP | Mode::WOTH);

    let folder = install::target_folder()?.join("packages");
    fs::create_dir_all(&folder)?;
    let stage = tempfile::tempdir_in(&folder)?;
    let prefix = stage.path().join(format!("candor-{VERSION}"));
    install::install(&prefix)?;
    for (kind, pack) in KINDS {
        if words.is_empty() || words.iter().any(|word| word == kind) {
            println!("{}", folder.join(pack(&prefix, &folder)?).display());
        }
    }
    Ok(())
}

fn tarball(prefix: &Path, folder: &Path) -> Result<String> {
    let name = format!("candor-{VERSION}-linux-{}.tar.gz", std::env::consts::ARCH);
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"]).arg(folder.join(&name));
    output(tar.arg("-C").arg(prefix.join("..")).args(prefix.file_name()))?;
    Ok(name)
}

fn deb(prefix: &Path, folder: &Path) -> Result<String> {
    let tree = prefix.with_file_name("deb");
    for name in ["opt", "usr/bin", "usr/share/man/man1"] {
        fs::create_dir_all(tree.join(name))?;
    }
    output(Command::new("cp").arg("-a").args([prefix, &tree.join("opt/candor")]))?;
    output(Command::new("gzip").arg("-nr").arg(tree.join("opt/candor/share/man")))?;
    for name in UNSHARED_COMMANDS {
        for file in [format!("bin/{name}"), format!("share/man/man1/{name}.1.gz")] {
            symlink(Path::new("/opt/candor").join(&file), tree.join("usr").join(&file))?;
        }
    }

    let (scripts, control) = (tree.join("DEBIAN"), tree.join("DEBIAN/control"));
    output(Command::new("cp").arg("-r").args([&root().join("packaging/debian"), &scripts]))?;
    output(Command::new("chmod").args(["-R", "a+rX"]).arg(&scripts))?;
    let architecture = output(Command::new("dpkg").arg("--print-architecture"))?;
    let glibc = output(Command::new("getconf").arg("GNU_LIBC_VERSION"))?;
    let text = fs::read_to_string(&control)?
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", &architecture)
        .replace("@GLIBC@", glibc.trim_start_matches("glibc "));
    fs::write(control, text)?;

    let name = format!("candor_{VERSION}_{architecture}.deb");
    output(
        Command::new("dpkg-deb").args(["--root-owner-group", "--build"]).args([tree, folder.join(&name)]),
    )?;
    Ok(name)
}

fn wheel(prefix: &Path, folder: &Path) -> Result<String> {
    output(Command::new("python3").args([&root().join("packaging/make_wheel.py"), prefix, folder]))
}

/// Runs a command that must succeed, and gives the line that it prints.
fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed");
    Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
}
