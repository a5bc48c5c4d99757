//! Where the files under test are, and which Slurm they run with. Three environment variables choose:
//! `BURSAR_BUILD`, `SLURM_SRC` and `SLURM_PREFIX`. docs/development.md explains them.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Said, repository};

fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(|path| std::path::absolute(path).unwrap())
}

pub fn command_path() -> PathBuf {
    path_in("BURSAR_BUILD").map_or(env!("CARGO_BIN_EXE_bursar").into(), |folder| folder.join("bursar"))
}

pub fn library_path() -> PathBuf {
    plugins_folder().join("libbursar.so")
}

/// The folder with the library, the shim and the three role files. Without `BURSAR_BUILD`, the shim is compiled here.
pub fn plugins_folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(build) = path_in("BURSAR_BUILD") {
            return build.join("plugins");
        }
        let folder = folder_for_tree().join("plugins");
        fs::create_dir_all(&folder).unwrap();
        // Another test process may have the old library loaded, so it is replaced and not overwritten.
        let draft = folder.with_added_extension(std::process::id().to_string());
        fs::copy(command_path().with_file_name("deps/libbursar.so"), &draft).unwrap();
        fs::rename(draft, folder.join("libbursar.so")).unwrap();
        let said = Said::by(Command::new(repository("scripts/build-shim")).arg(slurm_tree()).arg(&folder)).exits(0);
        eprint!("{}", said.err);
        folder
    });
    &FOLDER
}

/// The configured source tree of the Slurm under test.
pub fn slurm_tree() -> &'static Path {
    static TREE: LazyLock<PathBuf> = LazyLock::new(|| {
        path_in("SLURM_SRC").unwrap_or_else(|| {
            assert!(path_in("SLURM_PREFIX").is_none(), "SLURM_PREFIX needs SLURM_SRC, the tree that it was built from");
            Said::by(&mut Command::new(repository("scripts/slurm-source"))).ok().into()
        })
    });
    &TREE
}

/// A folder for what is compiled against [`slurm_tree`]. Runs with other trees or other builds have other folders.
pub fn folder_for_tree() -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (slurm_tree(), command_path()).hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{:016x}", hasher.finish()));
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// A PATH that has the commands and daemons of the Slurm under test.
pub fn search_path() -> String {
    const SYSTEM: &str = "/usr/sbin:/usr/bin:/sbin:/bin";
    match path_in("SLURM_PREFIX") {
        Some(prefix) => {
            // Without this check, a mistyped prefix would test the distribution's Slurm.
            assert!(prefix.join("sbin/slurmctld").exists(), "SLURM_PREFIX={} has no sbin/slurmctld", prefix.display());
            format!("{0}/sbin:{0}/bin:{SYSTEM}", prefix.display())
        }
        None => SYSTEM.into(),
    }
}

/// The folder of Slurm's own plugins.
pub fn slurm_plugins() -> PathBuf {
    let pattern = match path_in("SLURM_PREFIX") {
        Some(prefix) => format!("{}/lib*/slurm", glob::Pattern::escape(&prefix.to_string_lossy())),
        None => "/usr/lib/*/slurm-wlm".into(),
    };
    glob::glob(&pattern).unwrap().flatten().next().unwrap_or_else(|| panic!("Slurm's plugins are not in {pattern}"))
}

/// The year and month of the Slurm under test, such as 2205.
pub fn slurm_release() -> u32 {
    static RELEASE: LazyLock<u32> = LazyLock::new(|| {
        let said = Said::by(Command::new("slurmd").arg("-V").env("PATH", search_path())).ok();
        said.split(' ').nth(1).unwrap()[..5].replace('.', "").parse().unwrap()
    });
    *RELEASE
}
