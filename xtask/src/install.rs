//! `cargo xtask install`: a release build, laid out as `bin`, `include`, `lib` and `share` under a prefix.
//!
//! Nothing installed holds the prefix's path, so it can be moved. Files are replaced by renaming, so a
//! running program keeps the old one and a starting program never sees half of the new one.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::root;

/// A package, the file that Cargo makes of it, and where that goes.
type Product = (&'static str, &'static str, &'static str);

/// What each Cargo profile builds.
const BUILDS: [(&str, &[Product]); 2] = [
    (
        "release",
        &[
            ("candor-libmpi", "libmpi.so", "lib/libmpi.so.12"),
            ("candor-libmpi-abi", "libmpi_abi.so", "lib/libmpi_abi.so.1"),
            ("candor-libmpifort", "libmpifort.so", "lib/libmpifort.so.12"),
            ("candor-libmpicxx", "libmpicxx.so", "lib/libmpicxx.so.12"),
            ("candor-cli", "candor", "bin/candor"),
        ],
    ),
    ("swap", &[("candor-swap", "libcandor_swap.so", "lib/libcandor_swap.so")]),
];

/// The other names of installed files, in the same folder.
const ALIASES: &[(&str, &[&str])] = &[
    ("lib/libmpi.so.12", &["libmpi.so", "libmpi.so.0", "libmpich.so", "libmpich.so.12"]),
    ("lib/libmpicxx.so.12", &["libmpicxx.so", "libmpicxx.so.0", "libmpichcxx.so", "libmpichcxx.so.12"]),
    ("lib/libmpi_abi.so.1", &["libmpi_abi.so"]),
    (
        "lib/libmpifort.so.12",
        &[
            "libmpifort.so",
            "libmpifort.so.0",
            "libmpichfort.so",
            "libmpichfort.so.12",
            "libmpichf90.so",
            "libfmpich.so",
        ],
    ),
    ("lib/pkgconfig/candor-fortran.pc", &["mpi-fort.pc"]),
    ("bin/candor", COMMANDS),
    ("lib/pkgconfig/candor.pc", &["mpi.pc", "mpi-c.pc", "mpi-cxx.pc", "mpich.pc", "mvapich2.pc"]),
];

const COMMANDS: &[&str] = &[
    "mpiexec",
    "mpiexec.hydra",
    "mpirun",
    "mpirun_rsh",
    "mpicc",
    "mpicxx",
    "mpic++",
    "mpifort",
    "mpif90",
    "mpif77",
    "mpicc_abi",
    "mpicxx_abi",
    "mpichversion",
    "mpiname",
];

/// Files of `packaging`, and where they go. The version replaces `@VERSION@` in them.
const TEMPLATES: [(&str, &str); 3] = [
    ("candor.pc", "lib/pkgconfig/candor.pc"),
    ("candor-fortran.pc", "lib/pkgconfig/candor-fortran.pc"),
    ("modulefile", concat!("share/modulefiles/candor/", env!("CARGO_PKG_VERSION"))),
];

const FOLDERS: [&str; 6] =
    ["bin", "include", "lib/pkgconfig", "share/doc/candor", "share/man/man1", "share/modulefiles/candor"];

const HEADERS: [&str; 2] = ["crates/libmpi/include", "crates/libmpifort/include"];

pub fn main(arguments: &[OsString]) -> Result<()> {
    let prefix = match arguments {
        [flag, prefix] if flag == "--prefix" => Some(Path::new(prefix)),
        [word] => word.to_str().and_then(|word| word.strip_prefix("--prefix=")).map(Path::new),
        _ => None,
    };
    let Some(prefix) = prefix.filter(|prefix| *prefix != "") else {
        bail!("usage: cargo xtask install --prefix DIR");
    };
    install(prefix)?;
    println!("Installed Candor; its commands are in {}", prefix.join("bin").display());
    Ok(())
}

/// Installs into the target folder, for the other tasks, and gives that prefix.
pub fn stage() -> Result<PathBuf> {
    let prefix = target_folder()?.join("prefix");
    install(&prefix)?;
    Ok(prefix)
}

/// Where Cargo builds.
pub fn target_folder() -> Result<PathBuf> {
    let chosen = std::env::var_os("CARGO_TARGET_DIR");
    Ok(std::path::absolute(chosen.map_or_else(|| root().join("target"), PathBuf::from))?)
}

/// Builds Candor, and installs it in `prefix`.
pub fn install(prefix: &Path) -> Result<()> {
    for folder in FOLDERS.map(|name| prefix.join(name)) {
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let target = target_folder()?;
    fs::create_dir_all(&target)?;
    // Cargo's own lock ends with the build, and another build could replace its products while they are read.
    let lock = File::create(target.join("install.lock"))?;
    lock.lock()?;
    for (profile, products) in BUILDS {
        build(&target, profile, products)?;
        for (_, built, installed) in products {
            copy(&target.join(profile).join(built), &prefix.join(installed), 0o755)?;
        }
    }
    HEADERS.iter().try_for_each(|folder| copy_headers(&root().join(folder), &prefix.join("include")))?;
    write_descriptions(prefix)?;
    for (original, aliases) in ALIASES {
        aliases.iter().try_for_each(|alias| link(&prefix.join(original), alias))?;
    }
    Ok(())
}

fn build(target: &Path, profile: &str, products: &[Product]) -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).args(["build", "--profile", profile, "--target-dir"]).arg(target);
    cargo.args(products.iter().flat_map(|(package, ..)| ["--package", package]));
    // Only a first build takes long enough to be worth watching.
    if products.iter().all(|(_, built, _)| target.join(profile).join(built).exists()) {
        cargo.arg("--quiet");
    }
    ensure!(cargo.status().context("cannot run cargo")?.success(), "the build failed");
    Ok(())
}

/// Writes what tells people and build systems about the prefix.
fn write_descriptions(prefix: &Path) -> Result<()> {
    for (template, installed) in TEMPLATES {
        let text = fs::read_to_string(root().join("packaging").join(template))?;
        write(text.replace("@VERSION@", env!("CARGO_PKG_VERSION")).into(), &prefix.join(installed), 0o644)?;
    }
    for name in ["LICENSE-APACHE", "LICENSE-MIT"] {
        copy(&root().join(name), &prefix.join("share/doc/candor").join(name), 0o644)?;
    }
    for name in COMMANDS.iter().chain(&["candor"]) {
        let page = Command::new(prefix.join("bin/candor")).args(["manual", name]).output();
        let page = page.context("cannot run the installed candor")?;
        ensure!(page.status.success(), "there is no manual page for {name}");
        write(page.stdout, &prefix.join(format!("share/man/man1/{name}.1")), 0o644)?;
    }
    Ok(())
}

fn copy_headers(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            copy_headers(&entry.path(), to)?;
        } else if entry.path().extension().is_some_and(|extension| extension == "h") {
            copy(&entry.path(), &to.join(entry.file_name()), 0o644)?;
        }
    }
    Ok(())
}

fn copy(from: &Path, to: &Path, mode: u32) -> Result<()> {
    write(fs::read(from).with_context(|| format!("cannot read {}", from.display()))?, to, mode)
}

/// Leaves an unchanged file alone, so that what was built against it stays up to date.
fn write(contents: Vec<u8>, to: &Path, mode: u32) -> Result<()> {
    if fs::read(to).is_ok_and(|installed| installed == contents) {
        return Ok(());
    }
    replace(to, |new| {
        fs::write(new, contents)?;
        fs::set_permissions(new, Permissions::from_mode(mode))
    })
}

fn link(original: &Path, alias: &str) -> Result<()> {
    let (name, alias) = (original.file_name().unwrap_or_default(), original.with_file_name(alias));
    if fs::read_link(&alias).is_ok_and(|current| current == name) {
        return Ok(());
    }
    replace(&alias, |new| symlink(name, new))
}

/// Has `create` make a file beside `path`, and moves that into place.
fn replace(path: &Path, create: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    let new = path.with_file_name(format!(".candor-install-{}", std::process::id()));
    let result = create(&new).and_then(|()| fs::rename(&new, path));
    result
        .inspect_err(|_| _ = fs::remove_file(&new))
        .with_context(|| format!("cannot install {}", path.display()))
}
