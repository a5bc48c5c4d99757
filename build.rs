//! Builds the C shim against the Slurm tree that `SLURM_SRC` names. Without one, the library has no hooks.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};

const SHIM: &str = "src/plugin/ffi/shim";
const LAYOUT: &str = "src/plugin/ffi/verdict.ld";

fn main() {
    println!("cargo::rerun-if-env-changed=SLURM_SRC");
    let Some(tree) = env::var_os("SLURM_SRC").filter(|tree| !tree.is_empty()) else { return };
    if let Err(cause) = build(Path::new(&tree)) {
        println!("cargo::error=SLURM_SRC={}: {cause}", tree.display());
    }
}

fn build(tree: &Path) -> Result<(), Box<dyn Error>> {
    if !tree.join("src/slurmctld/slurmctld.h").is_file() {
        return Err("this is not a Slurm source tree; the headers of libslurm-dev are not enough".into());
    }
    for configured in ["config.h", "slurm/slurm_version.h"].map(|name| tree.join(name)) {
        if !configured.is_file() {
            return Err("this tree is not configured; run ./configure in it".into());
        }
        println!("cargo::rerun-if-changed={}", configured.display());
    }
    println!("cargo::rerun-if-changed=include");
    println!("cargo::rerun-if-changed={SHIM}");

    // As a system folder, so that warnings about Slurm's headers are not taken for ours.
    let slurm_headers = format!("-isystem{}", tree.display());
    cc::Build::new()
        .files(
            ["accounting.c", "cluster.c", "hook.c", "jobs.c", "process.c", "request.c"]
                .map(|name| Path::new(SHIM).join(name)),
        )
        .include("include")
        .flag(&slurm_headers)
        .define("_GNU_SOURCE", None)
        .extra_warnings(true)
        .try_compile("shim")?;
    bindgen::builder()
        .header("include/bursar.h")
        .clang_arg(slurm_headers)
        .allowlist_item("bursar_.*|BURSAR_.*")
        .prepend_enum_name(false)
        .layout_tests(false)
        .generate()?
        .write_to_file(PathBuf::from(env::var("OUT_DIR")?).join("shim.rs"))?;
    println!("cargo::rustc-cfg=slurm");
    // Slurm unloads plugins, and the bookkeeper's code must outlive that.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed={LAYOUT}");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-T,{}", std::path::absolute(LAYOUT)?.display());
    Ok(())
}
